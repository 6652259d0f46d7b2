"""A plugin that calls the C library which the farm has built."""

import ctypes
import os
from pathlib import Path

import torch

import farm

LIBRARY = ctypes.CDLL(str(Path(os.environ["FARM_BUILD"], "build/libk.so")))
KERNELS = {1: LIBRARY.relu, 8: LIBRARY.sigmoid}


@farm.implementation("ActivationOperation", provider="library")
def activation(inputs: list[torch.Tensor], params: dict, outputs: list[torch.Tensor]) -> None:
    source, target = (ctypes.c_void_p(each.data_ptr()) for each in (inputs[0], outputs[0]))
    KERNELS[params["activationType"]](source, target, ctypes.c_long(inputs[0].numel()))
