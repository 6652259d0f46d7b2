"""The contents of a row's tensors, by TTK's rules but from the farm's own random streams."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from farm.errors import BadCell, FarmError, describe
from farm.formats.ttk.case import Operand
from farm.formats.ttk.cells import Number
from farm.formats.ttk.values import torch_dtype
from farm.tensors.draws import Draws
from farm.tensors.results import flattened

VERSION = 1
"""Raise it when a seed starts to give other bits: error history then starts afresh."""

_MOST_PLANTED = 2048
"""Copies of one value."""


def generate(operand: Operand, stream: Draws, distribution: str) -> Tensor:
    """Generates the whole buffer.

    The ends of the range, and any extras, are planted within the view.
    """
    dtype = torch_dtype(operand.dtype)
    if dtype.is_complex:
        parts = [
            _filled(operand, dtype.to_real(), values, stream.fork(part), distribution)
            for part, values in enumerate((operand.values, _finite(operand.values)))
        ]
        return torch.view_as_complex(torch.stack(parts, -1))
    return _filled(operand, dtype, operand.values, stream, distribution)


def viewed(buffer: Tensor, operand: Operand) -> Tensor:
    view = operand.view
    return buffer.as_strided(operand.shape, view.strides, view.offset) if view else buffer


def assign(tensors: Sequence[Tensor], value: Any, *, is_list: bool) -> None:
    """Gives a slot's tensors the contents that an attribute states, reshaped or broadcast."""
    one_each = is_list and isinstance(value, tuple) and len(value) == len(tensors)
    for tensor, stated in zip(tensors, value if one_each else [value] * len(tensors), strict=True):
        try:
            given = torch.tensor(stated, dtype=tensor.dtype)
            tensor.copy_(given.view(tensor.shape) if given.numel() == tensor.numel() else given)
        except (RuntimeError, TypeError, ValueError) as error:
            cause = f"cannot fill a tensor of shape {tuple(tensor.shape)}: {describe(error)}"
            raise BadCell("attributes", cause) from error


def replace(slots: Sequence[Sequence[Tensor | None]], returned: object) -> None:
    """Copies in the tensors that an input function returns, unless it has edited them in place."""
    tensors = [tensor for slot in slots for tensor in slot if tensor is not None]
    items = returned if isinstance(returned, list | tuple) else [returned]
    given = flattened([item for item in tree_leaves(items) if hasattr(item, "shape")])
    if all(any(new is old for old in tensors) for new in given):
        return
    if len(given) > len(tensors) or any(
        new.shape != old.shape for new, old in zip(given, tensors, strict=False)
    ):
        shapes = [tuple(tensor.shape) for tensor in given]
        raise FarmError(f"the plugin's input function returns {shapes}, not the row's shapes")
    for tensor, new in zip(tensors, [each.clone() for each in given], strict=False):
        tensor.copy_(new)


def _filled(
    operand: Operand,
    dtype: torch.dtype,
    values: tuple[Number, ...],
    stream: Draws,
    distribution: str,
) -> Tensor:
    draw = _floats if dtype.is_floating_point else _integers
    data, planted = draw(dtype, values, operand.elements, stream, distribution)
    if len(planted) > 1 and all(operand.shape):
        reachable = None
        if operand.view:
            reachable = viewed(torch.arange(operand.elements), operand).unique().numpy()
        _plant(data, np.array(planted, data.dtype), reachable, stream.fork("plant").rng)
    if dtype.is_floating_point and dtype != torch.float64:
        data = data.astype(np.float32)  # Straight from float64, CPUs would round differently.
    return torch.from_numpy(data).to(dtype).view(operand.storage)


def _floats(
    dtype: torch.dtype, values: tuple[Number, ...], count: int, stream: Draws, distribution: str
) -> tuple[np.ndarray, list[Number]]:
    info = torch.finfo(dtype)

    def held(value: Number) -> float:
        return min(max(float(value), info.min), info.max)

    planted = list(
        {repr(v): v for v in (held(v) if math.isfinite(v) else v for v in values)}.values()
    )
    low, high = values[:2]
    if "e8m0" in str(dtype):  # It has no sign and no zero.
        low = held(low) if low > 0 else 2.0**-3
        high, planted = held(high) if high >= low else 2.0**7, []
    if low == high or (math.isnan(low) and math.isnan(high)):
        return np.full(count, planted[0] if planted else low, np.float64), planted
    low, high = sorted(0.0 if math.isnan(end) else held(end) for end in (low, high))
    unit = stream.unit(count, distribution)
    spans_all = low <= 0.99 * info.min < 0 and high >= 0.99 * info.max and dtype != torch.float64
    if spans_all and distribution == "uniform":
        powers = range(int(math.log10(info.tiny)) + 1, int(math.log10(info.max)) + 1)
        magnitudes = np.array([float(f"1e{power}") for power in powers])
        return (2 * unit - 1) * stream.rng.choice(magnitudes, count), planted
    return np.clip(low * (1 - unit) + high * unit, low, high), planted


def _integers(
    dtype: torch.dtype, values: tuple[Number, ...], count: int, stream: Draws, distribution: str
) -> tuple[np.ndarray, list[Number]]:
    if dtype == torch.bool:
        low, high = values[:2]
        values = (0, 1) if low <= 0 and high >= 1 else (int(low != 0), int(high != 0))
        least, most = 0, 1
    else:
        least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    held = [0 if math.isnan(value) else min(max(value, least), most) for value in values]
    low, high = sorted(held[:2])
    low, high = sorted((math.ceil(low), math.floor(high)))
    wide = np.uint64 if dtype == torch.uint64 else np.int64
    planted: list[Number] = list(dict.fromkeys([low, high, *map(int, held[2:])]))
    if distribution == "uniform" or high - low >= 1 << 62:
        return stream.rng.randint(low, high + 1, count, wide), planted
    steps = np.rint(stream.unit(count, distribution) * (high - low)).astype(wide)
    return np.minimum(steps, wide(high - low)) + wide(low), planted


def _plant(
    data: np.ndarray, values: np.ndarray, reachable: np.ndarray | None, rng: np.random.RandomState
) -> None:
    """Cuts the tensor into a stretch for each copy, so that no copy overwrites another."""
    room = data.size if reachable is None else reachable.size
    copies = min(max(room // (4 * values.size), 1), _MOST_PLANTED)
    planted = rng.permutation(np.repeat(values, copies))[:room]
    edges = np.arange(planted.size + 1) * room // planted.size
    positions = rng.randint(edges[:-1], edges[1:], dtype=np.int64)
    data[positions if reachable is None else reachable[positions]] = planted


def _finite(values: tuple[Number, ...]) -> tuple[Number, ...]:
    """Returns the range of an imaginary part."""
    low, high = (end if math.isfinite(end) else 0 for end in values[:2])
    return (low, high, *filter(math.isfinite, values[2:]))
