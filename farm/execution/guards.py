"""Checks that catch a kernel whose answer looks right but which does not play by the rules.

The trial of a case row and the evaluation of a custom operator both use them.
"""

import ctypes
import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

from farm.devices.base import Device
from farm.execution import timing
from farm.execution.blame import KernelError
from farm.precision.pairs import is_dense
from farm.providers.buffers import POISON, Buffers
from farm.tensors.dtypes import same_bits

_LIBC = ctypes.CDLL(None)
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


def shared_memory(
    buffers: Buffers, results: Sequence[Tensor], views: Collection[int] | None
) -> str | None:
    """Names a result that lies in an input's memory. `views` are those that may; None is all."""
    for index, result in enumerate(results if views is not None else ()):
        is_new = index not in (views or ()) and is_dense(result)
        if is_new and (name := buffers.input_under(result)):
            return f"output {index} shares the memory of {name}, and must be a new tensor"
    return None


@contextmanager
def poisoned_memory(device: Device, output_bytes: Sequence[int]) -> Iterator[None]:
    """New buffers hold NaN in the block, and not a right answer that an earlier call left."""
    device.release_cached_memory()
    # These blocks are freed last, so an allocator that keeps blocks hands them out first.
    blocks = [
        torch.full((size,), POISON, dtype=torch.uint8, device=device.name)
        for size in 2 * list(output_bytes)
    ]
    del blocks
    _LIBC.mallopt(_M_PERTURB, _FILL_WITH_ONES if device.kind == "cpu" else 0)
    try:
        yield
    finally:
        _LIBC.mallopt(_M_PERTURB, 0)


def wipe(results: Sequence[Tensor]) -> None:
    """Poisons results that have been checked, so that a kernel cannot return them again."""
    for result in results:
        is_float = result.is_floating_point() or result.is_complex()
        with suppress(RuntimeError):  # Torch cannot fill every kind of tensor.
            result.detach().fill_(math.nan if is_float else 127)


def instruments(device: Device, *others: Any) -> dict[str, object]:
    """Returns the functions that timing rests on, and those of the `others`, by name."""
    owners: list[Any] = [time, timing, *type(device).__mro__, *others]
    return {
        f"{owner.__name__}.{name}": member
        for owner in owners
        for name, member in vars(owner).items()
        if callable(member)
    }


def replaced_instrument(before: Mapping[str, object], after: Mapping[str, object]) -> str | None:
    for name, now in after.items():
        if now is not before.get(name, now):
            return f"the operator's code replaced {name}"
    return None
