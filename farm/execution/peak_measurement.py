"""Measuring what a device can do at best. Each figure is that of the fastest of several tries."""

import math
import time
from collections.abc import Callable
from functools import partial

import torch

from farm.devices.base import Device
from farm.errors import FarmError, describe
from farm.execution.opening import return_freed_memory
from farm.execution.process_state import without_users_changes
from farm.peaks import Peaks, ProductType
from farm.socs import Soc

_TRIES = 5
_SHORTEST_US = 300
"""Quicker work is repeated within a try, so that reading the clock does not count."""
_SMALLEST_BYTES = 64 << 10
_CACHE_GAIN = 1.15
"""Data that moves this much faster than the largest size is taken to have stayed in a cache."""
_LONG_PRODUCT_US = 2000
_LONGEST_SIDE = 8192


def measure_peaks(device: Device) -> Peaks:
    """Raises FarmError, after which the process should run no case."""
    try:
        with without_users_changes():
            peaks = _measured(device)
        device.release_cached_memory()
    except Exception as error:
        raise FarmError(describe(error)) from error
    return_freed_memory()
    return peaks


def _measured(device: Device) -> Peaks:
    one = torch.ones(1, device=device.name)
    launch_us = _best_us(device, partial(torch.neg, one))
    rates = _bandwidths(device)
    memory = rates[max(rates)]
    dtypes: list[ProductType] = ["float32", "float16"]
    if device.kind != "npu" or Soc(device.soc).has.bfloat16:
        dtypes.append("bfloat16")
    tflops = {name: _tflops(device, getattr(torch, name)) for name in dtypes}
    return Peaks(
        memory_gb_s=memory,
        cache_gb_s={size: rate for size, rate in rates.items() if rate > _CACHE_GAIN * memory},
        tflops=tflops,
        launch_us=launch_us,
    )


def _bandwidths(device: Device) -> dict[int, float]:
    """Returns GB/s by the bytes read and written, up to several times the device's cache."""
    largest = min(max(4 * device.cache_bytes, _SMALLEST_BYTES), device.free_memory() // 2)
    pool = torch.ones(largest // 4, dtype=torch.float32, device=device.name)
    rates, size = {}, largest
    while size >= _SMALLEST_BYTES:
        # Devices differ in which of the two is faster. Slices start on whole blocks.
        half, third = (size // parts // 512 * 128 for parts in (2, 3))
        copy = partial(pool[half : 2 * half].copy_, pool[:half])
        x, y, out = (pool[start : start + third] for start in range(0, 3 * third, third))
        add = partial(torch.add, x, y, out=out)
        rates[size] = max(8 * half / _best_us(device, copy), 12 * third / _best_us(device, add))
        size //= 2
    return {size: rate / 1e3 for size, rate in rates.items()}


def _tflops(device: Device, dtype: torch.dtype) -> float:
    """Doubles the side of a square matrix product until one takes long."""
    side, best, us = 64, 0.0, 0.0
    while side <= _LONGEST_SIDE and us < _LONG_PRODUCT_US:
        x = torch.full((side, side), 1 / side, dtype=dtype, device=device.name)
        us = _best_us(device, partial(torch.mm, x, x.T))
        best, side = max(best, 2 * side**3 / us / 1e6), 2 * side
    return best


def _best_us(device: Device, work: Callable[[], object]) -> float:
    def time_us(times: int) -> float:
        start = time.process_time_ns()
        us = device.time_us(work, times)
        if device.kind == "cpu":  # The time in which another process had the core does not count.
            us = min(us, (time.process_time_ns() - start) / 1000)
        return us / times

    first = min(time_us(1) for _ in range(2))
    times = math.ceil(_SHORTEST_US / max(first, 1))
    return min(first, *(time_us(times) for _ in range(_TRIES)))
