"""A plugin: your own kernels as a provider. These are sound."""

import torch

import farm

ADD, MUL = 8, 9


@farm.implementation("ElewiseOperation", provider="planted")
def elewise(inputs: list[torch.Tensor], params: dict) -> list[torch.Tensor]:
    x, y = inputs
    return [{ADD: torch.add, MUL: torch.mul}[params["elewiseType"]](x, y)]
