import custom_ops_lib
import torch


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        y = torch.empty_like(x)
        custom_ops_lib.gelu_custom(x, y, x.numel())
        return y
