"""Checks that catch a kernel whose answer looks right but which does not play by the rules.

The trial of a case row and the evaluation of a custom operator both use them.
"""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from farm.devices.base import Device
from farm.execution.blame import KernelError
from farm.tensors.dtypes import same_bits

_M_PERTURB = -6
_FILL_WITH_ONES = 0x100
"""glibc fills what it hands out with the complement of the low byte. In a float, that is NaN."""


def fetch_outputs(device: Device, results: object) -> list[Tensor]:
    """Copies a kernel's results to the host, or raises KernelError if they are not its tensors."""
    if not isinstance(results, list | tuple) or not all(isinstance(r, Tensor) for r in results):
        given = type(results).__name__
        raise KernelError(f"the operator must return a list of tensors, not {given}")
    # A number that an operator returns becomes a tensor of rank 0 on the host.
    if strays := [r.device.type for r in results if r.dim() and not device.holds(r)]:
        raise KernelError(f"an output lies on the {strays[0]}, not on the {device.kind}")
    return [device.fetch(result) for result in results]


def changed_input(device: Device, inputs: Iterable[tuple[int, Tensor, Tensor]]) -> str | None:
    """Names the first input that has changed. Each comes as its number, before and after."""
    for number, on_host, on_device in inputs:
        if not same_bits(on_host, device.fetch(on_device)):
            return f"the operator wrote to input {number}"
    return None


@contextmanager
def poisoned_memory(device: Device, output_bytes: Sequence[int]) -> Iterator[None]:
    """New buffers hold NaN in the block, and not a right answer that an earlier call left."""
    device.free_memory()  # A card's allocator gives up what it has cached.
    blocks = [
        torch.full((size,), -1, dtype=torch.int8, device=device.name)
        for size in 2 * list(output_bytes)
    ]
    del blocks
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_PERTURB, _FILL_WITH_ONES)
    try:
        yield
    finally:
        libc.mallopt(_M_PERTURB, 0)
