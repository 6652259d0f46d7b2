"""The launches that an open profiler sees. A kernel's time follows from its bytes."""

import time

import torch

from torch_npu.state import setting

LAUNCH_US, BYTES_PER_US, AI_CPU_SLOWNESS = 1.5, 1e6, 20
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "linear")
_NO_KERNEL = ("empty", "empty_strided", "empty_like", "new_empty", "_local_scalar_dense")

launches = None
"""A list while a profiler records."""


def launch(name, inputs, outputs, *, aclnn=True):
    if launches is None or name in _NO_KERNEL:
        return
    inputs, outputs = (
        [x for x in each if isinstance(x, torch.Tensor)] for each in (inputs, outputs)
    )
    kind = name.title().replace("_", "")
    core = "AI_CORE" if name in _PRODUCTS else "AI_VECTOR_CORE"
    us = LAUNCH_US + sum(x.numel() * x.itemsize for x in inputs + outputs) / BYTES_PER_US
    if name in setting("AI_CPU").split(","):
        core, us = "AI_CPU", us * AI_CPU_SLOWNESS
    unit = "AiCpu" if core == "AI_CPU" else "AiCore"
    launches.append(
        {
            "name": f"aclnn{kind}_{kind}{unit}_{kind}" if aclnn else f"{kind}Kernel",
            "type": kind,
            "core": core,
            "start_ns": time.time_ns(),
            "us": us,
            "shapes": ";".join(",".join(map(str, x.shape)) for x in inputs),
        }
    )
