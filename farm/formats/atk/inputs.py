"""The values of a case's arguments, drawn from the farm's own random streams."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farm.formats.atk.case import AtkInput, InputType, Item
from farm.formats.atk.parsing import TEXT_DTYPES
from farm.formats.atk.ranges import RangeForm, ValueRange
from farm.tensors.draws import Draws

VERSION = 1
"""Raise it when a seed starts to give other bits: error history then starts afresh."""


def generate(given: AtkInput, stream: Draws, distribution: str) -> Any:
    values = [
        _value(item, given.type, stream.fork(place), distribution)
        for place, item in enumerate(given.items)
    ]
    if given.container is None or all(value is None for value in values):
        return values[0]
    return values if given.container == "list" else tuple(values)


def at_edges(given: AtkInput, scalars: Sequence[Any]) -> AtkInput:
    """Uses only small whole numbers, so the answer does not depend on how a scalar is rounded."""
    whole: list[float] = [0, 1]
    for scalar in (each for each in scalars if isinstance(each, int | float) and abs(each) <= 100):
        whole += [math.floor(scalar) - 1, math.ceil(scalar) + 1, *[scalar] * (scalar % 1 == 0)]

    def changed(item: Item) -> Item:
        if item.values.form is RangeForm.ABSENT:
            return item
        values = [each for each in whole if each >= 0 or not item.dtype.startswith("uint")]
        specials = (math.inf, -math.inf, math.nan) * ("float" in item.dtype)
        return replace(item, values=ValueRange(RangeForm.CHOICE, (*values, *specials)))

    return replace(given, items=tuple(map(changed, given.items)))


def _value(item: Item, kind: InputType, stream: Draws, distribution: str) -> Any:
    values = item.values
    if values.form is RangeForm.ABSENT:
        return None
    if item.dtype in TEXT_DTYPES:
        chosen = values.values[stream.rng.randint(len(values.values))]
        return getattr(torch, chosen) if item.dtype == "torch_dtype" else chosen
    dtype: torch.dtype = getattr(torch, item.dtype)
    if kind is InputType.TENSOR:
        return _tensor(values, dtype, math.prod(item.shape), stream, distribution).view(item.shape)
    if kind is InputType.ATTR and values.form is RangeForm.CONSTANT:
        return _as_written(values.values[0], dtype)
    # A number is rounded to its dtype, so that the reference and the kernel get the same one.
    return _tensor(values, dtype, 1, stream, "uniform", whole_range=True).item()


def _as_written(value: Any, dtype: torch.dtype) -> Any:
    """An attribute's C type comes from the header, so its value is not rounded here."""
    if dtype == torch.bool:
        return bool(value)
    if dtype.is_floating_point:
        return float(value)
    return int(value) if math.isfinite(value) and value % 1 == 0 else value


def _tensor(
    values: ValueRange,
    dtype: torch.dtype,
    count: int,
    stream: Draws,
    distribution: str,
    *,
    whole_range: bool = False,
) -> Tensor:
    """With `whole_range`, every integer of a range is equally likely, and so are its ends."""
    if dtype.is_complex:
        parts = [
            _tensor(values, dtype.to_real(), count, stream.fork(p), distribution) for p in "ri"
        ]
        return torch.complex(*parts)
    if values.form in (RangeForm.CONSTANT, RangeForm.CHOICE):
        choices = torch.cat([_constant(value, dtype) for value in values.values])
        picks = stream.rng.randint(len(choices), size=count)
        rows = choices.view(torch.uint8).view(len(choices), -1).numpy()
        return torch.from_numpy(rows[picks]).view(-1).view(dtype) if count else choices[:0].clone()
    if dtype == torch.bool:
        spans_zero = values.form is RangeForm.NORMAL or values.values[0] <= 0 <= values.values[1]
        return stream.integers((count,), int(not spans_zero), 2, dtype)
    if values.form is RangeForm.NORMAL:
        mean, deviation = (stream.rng.uniform(*values.values[at : at + 2]) for at in (0, 2))
        return _cast(stream.rng.standard_normal(count) * deviation + mean, dtype)
    low, high = _ends(values, dtype)
    if whole_range and not dtype.is_floating_point:
        low, high = math.ceil(low), min(math.floor(high), 2**63 - 2)
        return stream.integers((count,), max(low, -(2**63)), high + 1, dtype)
    unit = stream.unit(count, distribution)
    return _cast(np.clip(low * (1 - unit) + high * unit, low, high), dtype)


def _ends(values: ValueRange, dtype: torch.dtype) -> tuple[float, float]:
    """Returns the closed range. An infinite end stands for the dtype's largest value."""
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    ends = []
    for end, is_open, inward in zip(values.values, values.open_ends, (1, -1), strict=True):
        if dtype.is_floating_point or not -(2**63) <= end < 2**63:
            end = min(max(end, info.min), info.max)
        if is_open and isinstance(info, torch.finfo):
            end += inward * max(abs(end) * info.eps, info.tiny)
        elif is_open:
            end += inward * (end % 1 == 0)
        ends.append(end)
    return ends[0], max(ends)


def _constant(value: Any, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point or dtype == torch.bool:
        return _cast(np.array([value], np.float64), dtype)
    info = torch.iinfo(dtype)
    if not -(2**63) <= value < 2**63:  # NaN, an infinity or a huge number.
        return torch.tensor(
            [0 if math.isnan(value) else int(min(max(value, info.min), info.max))], dtype=dtype
        )
    return torch.tensor([int(value)]).to(dtype)


@np.errstate(all="ignore")
def _cast(values: np.ndarray, dtype: torch.dtype) -> Tensor:
    """Integers are truncated, and then wrap around as they do in C."""
    if dtype.is_floating_point or dtype == torch.bool:
        # Straight from float64, CPUs would round to a half type differently.
        return torch.from_numpy(values if dtype == torch.float64 else values.astype(np.float32)).to(
            dtype
        )
    return torch.from_numpy(values.clip(-(2.0**63), 2.0**63 - 1024).astype(np.int64)).to(dtype)
