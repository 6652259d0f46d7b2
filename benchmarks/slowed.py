"""A plugin whose add, in rows with the parameter `slowed`, does $SLOWDOWN times the work."""

import os

import torch

import farm

_EXTRA = float(os.environ["SLOWDOWN"]) - 1


@farm.implementation("ElewiseOperation", provider="slowed")
def add(inputs, params):
    x, y = inputs
    total = x + y
    if params["slowed"] and (rows := round(len(x) * _EXTRA)):
        torch.add(x[:rows], y[:rows], out=total[:rows])
    return [total]
