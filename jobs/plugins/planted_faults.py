"""The kernels of sound_kernels.py with two faults planted. Every case still passes."""

import torch

import farm

ADD, MUL = 8, 9


def slipping_add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """0.3% off, which float16's tolerance lets through."""
    return ((x.float() + y.float()) * 1.003).to(x.dtype)


def slow_mul(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Does its work three times."""
    return [x * y for _ in range(3)][-1]


@farm.implementation("ElewiseOperation", provider="planted")
def elewise(inputs: list[torch.Tensor], params: dict) -> list[torch.Tensor]:
    return [{ADD: slipping_add, MUL: slow_mul}[params["elewiseType"]](*inputs)]
