"""A plugin whose kernels have the faults that replays are meant to find."""

import ctypes
import time

import torch

import farm


def without_tail(out):
    out[..., out.shape[-1] // 64 * 64 :] = 0
    return [out]


@farm.implementation("ElewiseOperation", provider="buggy")
def add(inputs, params):
    print("adding")
    total, fault = inputs[0] + inputs[1], params.get("fault")
    if fault == "segfault" and total.shape[-1] > 8:
        ctypes.string_at(0)
    if fault == "hang":
        time.sleep(1e6)
    if fault == "race":
        return [total + torch.rand(()) + time.time() % 1 + 1]
    if fault == "half" and total.dtype != torch.float32:
        return [total * 2]
    return [total.T.reshape(total.shape)] if fault == "layout" else without_tail(total)


@farm.implementation("ElewiseOperation", provider="fixed")
def fixed_add(inputs, params):
    return [inputs[0] + inputs[1]]


@farm.implementation("LinearOperation", provider="buggy")
def linear(inputs, params):
    return without_tail((inputs[0].float() @ inputs[1].float().T).half())


@farm.implementation("torch.add", provider="buggy")
def ttk_add(inputs, params):
    return without_tail(inputs[0] + inputs[1])
