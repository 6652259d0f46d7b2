"""Judging an output against its own scale, where a standard's tolerance is too wide to see it.

Standards have an absolute floor, or spare a share of the elements. Zeros meet such a standard if
the values are small enough, or if few of them are large.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from farm.outcome import Outcome
from farm.precision.comparison import Block, Comparison, Criterion, Elementwise, Tally
from farm.precision.judging import comparison_for, failed
from farm.precision.pairs import Pair, is_integer
from farm.precision.rule import Rule
from farm.precision.scanning import scan
from farm.tensors.dtypes import HIFLOAT8, cast

_SMALL = 0.25
"""A smaller output is magnified to this size, so it still gets four times the standard's floor."""
_SPARED_WEIGHT = 1 / 8
"""The most that the errors of spared elements may add up to, as a share of all the magnitudes."""
_VISIBLE = 16
"""A value is sure to show if it is this many times what a standard may ignore."""
_FAST = (torch.float32, torch.float64, torch.int8, torch.uint8, torch.int32, torch.int64)


class Blindness(IntEnum):
    """What a golden cannot tell from a right answer. The worse kinds have the higher numbers."""

    NONE = 0
    EDGE = 1
    """It cannot tell a last row or a last column of zeros."""
    CONSTANT = 4
    ZEROS = 16


class Excess(NamedTuple):
    ratio: float
    reason: str

    def failing(self, outcome: Outcome, index: int, outputs: Sequence[Tensor]) -> Outcome:
        """Turns the standard's pass into a failure of the output with this index."""
        only = "meets the standard, and fails only the check against its own scale"
        return failed(outcome, f"output {index} {only}: {self.reason}", self.ratio, outputs)


class Scale:
    """The size of one golden, and the checks that follow from it."""

    def __init__(self, golden: Tensor, rule: Rule, dtype: torch.dtype, third_party: bool) -> None:
        self._golden, self._dtype = golden, dtype
        self._comparison: Callable[[], Comparison] = lambda: comparison_for(
            rule, dtype, golden.shape, third_party
        )
        standard = self._comparison()
        self._exact, self._relative = standard.rounds, standard.uses_third_party
        self._low, self._high = _extent(golden)
        self.peak = max(-self._low, self._high)
        """The largest finite magnitude."""

    @property
    def _is_measured(self) -> bool:
        """The output is of floats that may be a little off."""
        return not (self._exact or is_integer(self._dtype) or self._dtype == HIFLOAT8)

    @cached_property
    def _resolution(self) -> float:
        """Sound kernels lose this much near 0. Cards flush subnormals, except those of float16."""
        info = torch.finfo(self._dtype)
        return float(2 * info.tiny * info.eps if info.tiny > 1e-30 else info.tiny)

    @property
    def blindness(self) -> Blindness:
        golden = self._golden
        if not golden.numel():
            return Blindness.NONE
        if self._is_measured:
            least, edge = _VISIBLE * self._resolution, min(self.peak, 1) / _VISIBLE
        else:  # Quantized integers may be off by one.
            least = edge = 0 if self._exact else 4
        if self.peak <= least:
            return Blindness.ZEROS
        if golden.numel() > 1 and self._high - self._low <= edge:
            return Blindness.CONSTANT
        if edge and golden.dim():
            lines = (golden[..., -1], golden[(-1,) * (golden.dim() - 1)])
            if any(0 < max(map(abs, _extent(line))) < edge for line in lines):
                return Blindness.EDGE
        return Blindness.NONE

    @property
    def _few_roundings(self) -> float:
        return 4 * torch.finfo(self._dtype).eps if self._is_measured else 0

    def excess(
        self, actual: Tensor, *, spared: bool, noise: float = 0, is_only_near: bool = False
    ) -> Excess | None:
        """Checks an output that meets its standard. `spared` says that some elements did not.

        `noise` is the error that rounding explains, as it does where large terms cancel.
        An output that `is_only_near` its standard is forgiven the same roundings here.
        """
        if self._relative or not self.peak:
            return None
        small = self._is_measured and self._resolution < self.peak < _SMALL
        if not (small or spared):
            return None
        slack = noise + self._resolution if self._is_measured else 0
        share = self._few_roundings if is_only_near else 0
        rescaled = _Rescaled(self._comparison(), _SMALL / self.peak if small else 1, slack, share)
        pair = Pair(actual, self._golden, rounds=self._exact)
        tally, criteria = scan(pair, rescaled)
        worst = max(criteria, key=lambda each: each.ratio, default=None)
        if worst and not worst.holds:
            where = list(pair.index(tally.worst[0].position))
            return Excess(
                worst.ratio,
                f"{tally.beyond:,} of {tally.elements:,} elements are far off for values of at "
                f"most {self.peak:.3g}; the error at {where} is {tally.worst[0].error:.3g}",
            )
        if tally.beyond and (line := _blank_line(actual, np.concatenate(rescaled.bad))):
            ratio = 1 + tally.beyond / tally.elements
            return Excess(ratio, f"{line} is zero, as if it was never written")
        return None

    def is_near(self, actual: Tensor, noise: float) -> bool:
        """Says whether an output meets its standard once a few roundings are forgiven."""
        if actual.shape != self._golden.shape or actual.dtype != self._dtype:
            return False
        standard = Elementwise(2.0**-7, floor=1) if self._relative else self._comparison()
        if self._is_measured:
            slack = min(noise, self.peak / _VISIBLE) + self._resolution
            standard = _Rescaled(standard, 1, slack, self._few_roundings)
        _, criteria = scan(Pair(actual, self._golden, rounds=self._exact), standard)
        return all(each.holds for each in criteria)

    def distance(self, other: Tensor) -> float:
        """Returns how far another golden typically lies from this one. A few jumps count little."""
        if not (self._is_measured and other.numel() and other.shape == self._golden.shape):
            return 0
        apart = (_widened(other) - _widened(self._golden)).abs().nan_to_num(0, 0, 0).double()
        return min(float(apart.max()), 4 * float(apart.square().mean().sqrt()))


class _Rescaled(Comparison):
    """A standard, applied to magnified values from whose errors some slack is taken off."""

    def __init__(self, standard: Comparison, factor: float, slack: float, share: float = 0) -> None:
        self.bad: list[np.ndarray] = []
        """For each block, which of its elements are out of tolerance."""
        self._standard, self._factor, self._slack, self._share = standard, factor, slack, share
        self._largest = (0.0, 0.0)
        self._weight = self._bad_weight = 0.0

    @property
    def whole(self) -> bool:  # type: ignore[override]
        return self._standard.whole

    def excess(self, block: Block) -> np.ndarray:
        sizes = np.abs(block.expected)
        slack = self._slack + self._share * sizes if self._share else self._slack
        error = (block.error - slack).clip(0) * self._factor
        expected = block.expected * self._factor
        if isinstance(self._standard, Elementwise) and not self._standard.rounds:
            actual = expected  # It reads only the error.
        else:
            kept = np.where(error > 0, error / block.error, 0)
            actual = expected + (block.actual - block.expected) * kept
        place = error.argmax()
        self._largest = max(self._largest, (float(error[place]), float(abs(expected[place]))))
        excess = self._standard.excess(Block(actual, expected, error))
        self.bad.append(bad := excess > 1)
        self._weight += float(sizes.sum(dtype=np.float64))
        if bad.any():  # One wild element must not outweigh the rest: the standard has spared it.
            self._bad_weight += float(np.minimum(block.error, sizes)[bad].sum(dtype=np.float64))
        return excess

    def criteria(self, tally: Tally) -> list[Criterion]:
        error, at = self._largest
        seen = replace(tally, largest_error=error, expected_at_largest=at)
        weight = Criterion.at_most("weight", self._bad_weight, _SPARED_WEIGHT * self._weight)
        return [*self._standard.criteria(seen), weight]


def _blank_line(actual: Tensor, bad: np.ndarray) -> str | None:
    """Names a row, a column or a last element that is zero, and wrongly so."""
    zero = (_widened(actual) == 0).numpy().reshape(-1, actual.shape[-1] if actual.dim() else 1)
    wrong = bad.reshape(zero.shape)
    for noun, axis in (("row", 1), ("column", 0)):
        blank = zero.all(axis) & wrong.any(axis)
        if zero.shape[axis] > 1 and blank.any():
            return f"{noun} {blank.argmax()}"
    return "the last element" if zero[-1, -1] and wrong[-1, -1] else None


def _widened(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype in _FAST or tensor.is_complex() else cast(tensor, torch.float32)


def _extent(tensor: Tensor) -> tuple[float, float]:
    """Returns the least and the greatest finite value. Complex numbers count by their parts."""
    if not tensor.numel():
        return 0, 0
    values = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    values = values if values.dtype in (torch.float16, torch.bfloat16) else _widened(values)
    low, high = map(float, torch.aminmax(values))
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    return _extent(values[values.isfinite()])
