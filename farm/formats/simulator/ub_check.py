"""Comparing a region of the Unified Buffer with the values that it should hold."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farm.errors import FarmError
from farm.files.text import read_bytes, read_text
from farm.formats.simulator.logs.ub import REGION_BYTES, Region
from farm.outcome import Outcome, Status
from farm.precision.judging import judge
from farm.precision.rule import PrecisionType, Rule
from farm.tensors.dtypes import dtype_name


def read_values(path: Path, dtype: torch.dtype) -> Tensor:
    """From raw little-endian elements (`.bin`), a NumPy file, or numbers as text."""
    if path.suffix.lower() == ".bin":
        data = read_bytes(path, REGION_BYTES)
        if not data or len(data) % dtype.itemsize:
            raise FarmError(f"{path}: {len(data)} bytes are not a whole number of {dtype} elements")
        return torch.frombuffer(bytearray(data), dtype=dtype)
    if path.suffix.lower() != ".npy":
        return parse_values(read_text(path, REGION_BYTES), dtype, str(path))
    try:
        array = np.load(io.BytesIO(read_bytes(path, 8 * REGION_BYTES)), allow_pickle=False)
        return _widened(np.asarray(array).ravel(), dtype)
    except (ValueError, TypeError, EOFError, MemoryError) as error:
        raise FarmError(f"{path}: not a NumPy file of numbers that fit {dtype}") from error


def parse_values(text: str, dtype: torch.dtype, where: str) -> Tensor:
    number = float if dtype.is_floating_point else int
    words = re.findall(r"[^\s,;]+", text)
    if not words:
        raise FarmError(f"{where}: holds no numbers")
    try:
        return _widened(np.array([*map(number, words)]), dtype)
    except (ValueError, TypeError) as error:
        raise FarmError(f"{where}: not a list of numbers that fit {dtype}: {error}") from error


def _decode(region: Region, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Returns the elements, and for each whether all of its bytes were written."""
    written = torch.frombuffer(region.written, dtype=torch.bool).view(-1, dtype.itemsize)
    return torch.frombuffer(region.data, dtype=dtype), written.all(dim=1)


def check(region: Region, dtype: torch.dtype, expected: Tensor, rule: Rule) -> Outcome:
    """An element that was never written fails, whatever it should have been."""
    actual, written = _decode(region, dtype)
    if not dtype.is_floating_point:
        rule = replace(rule, precision_type=PrecisionType.COMPUTE_INTEGER)
    outcome = judge([actual], [expected], [rule], dtypes=[dtype])
    missing = (~written).nonzero().ravel()
    if not len(missing):
        return outcome
    first, last = (region.address + int(missing[end]) * dtype.itemsize for end in (0, -1))
    reason = (
        f"{len(missing):,} of {len(actual):,} elements were never written, "
        f"the first at {first:#x} and the last at {last:#x}"
    )
    assert outcome.accuracy
    ratio = max(outcome.accuracy.error_ratio, 1 + len(missing) / len(actual))
    accuracy = replace(outcome.accuracy, error_ratio=ratio)
    return replace(outcome, status=Status.FAILED, reason=reason, accuracy=accuracy)


def listing(region: Region, dtype: torch.dtype) -> list[dict[str, Any]]:
    values, written = (tensor.tolist() for tensor in _decode(region, dtype))
    return [
        {
            "address": f"{region.address + index * dtype.itemsize:#x}",
            "written": known,
            "value": value if known else None,
        }
        for index, (value, known) in enumerate(zip(values, written, strict=True))
    ]


def record(outcome: Outcome) -> dict[str, Any]:
    assert outcome.accuracy
    return {
        "status": outcome.status.value,
        "elements": outcome.accuracy.elements,
        "error_ratio": outcome.accuracy.error_ratio,
        "diagnosis": outcome.accuracy.diagnosis,
        "reason": outcome.reason,
        "next_step": outcome.details.get("next_step"),
    }


def _widened(values: np.ndarray, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return torch.from_numpy(values.astype(np.float64, casting="same_kind"))
    if values.dtype.kind not in "biuf":
        raise ValueError("one is out of range")
    with np.errstate(invalid="ignore"):
        narrowed = values.astype(dtype_name(dtype))
    if not np.array_equal(narrowed, values):
        raise ValueError("one is fractional or out of range")
    return torch.from_numpy(narrowed)
