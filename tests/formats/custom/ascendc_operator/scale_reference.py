import torch


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        return 2 * x + self.bias


def get_inputs():
    return [torch.randn(16, 64)]


def get_init_inputs():
    return [64]
