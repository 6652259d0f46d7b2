"""A method with its tolerances settled for one output, and the kinds that several methods share.

A comparison sees finite numbers only. `scanning` deals with NaN and Inf for all of them alike.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from farm.tensors.hifloat8 import numpy_hifloat8

BLOCK = 1 << 17
"""Elements compared at a time: few enough to stay in the cache, enough to outweigh the calls."""

_LARGEST_RATIO = 1e30


class Block(NamedTuple):
    """Neighbouring elements, flat and widened. Pairs that held NaN or Inf are both zero."""

    actual: np.ndarray
    expected: np.ndarray
    error: np.ndarray
    """The magnitude of their difference."""
    third_party: np.ndarray | None = None


class Element(NamedTuple):
    excess: float
    position: int
    """The position in row-major order."""
    error: float


@dataclass(slots=True)
class Tally:
    """What one pass over an output has found."""

    elements: int
    set_aside: int = 0
    """Pairs that hold NaN or Inf."""
    strays: int = 0
    """The pairs with NaN or Inf that disagree."""
    beyond: int = 0
    """Finite pairs that are out of tolerance."""
    peak: float = 0.0
    """The largest excess of a finite pair."""
    peak_within: float = 0.0
    """The largest excess that is still in tolerance."""
    largest_error: float = 0.0
    expected_at_largest: float = 0.0
    worst: list[Element] = field(default_factory=list)
    """A few of the worst elements, the worst first."""

    @property
    def bad(self) -> int:
        return self.beyond + self.strays


class Criterion(NamedTuple):
    """One condition for passing."""

    name: str
    measured: float
    allowed: float
    holds: bool
    share: float = 1.0
    """The share of the elements that are affected. It gives the ratio where nothing is allowed."""

    @classmethod
    def at_most(cls, name: str, measured: float, allowed: float) -> Criterion:
        return cls(name, measured, allowed, bool(measured <= allowed))

    @classmethod
    def below(cls, name: str, measured: float, allowed: float) -> Criterion:
        return cls(name, measured, allowed, bool(measured < allowed))

    @classmethod
    def none_of(cls, name: str, count: int, elements: int) -> Criterion:
        return cls(name, count, 0, count == 0, count / elements)

    @property
    def ratio(self) -> float:
        """The ratio is finite, and it is above 1 exactly when the criterion does not hold."""
        if self.allowed == 0 or math.isnan(self.measured):
            return 0.0 if self.holds else 1 + self.share
        ratio = min(float(self.measured / self.allowed), _LARGEST_RATIO)
        return min(ratio, 1.0) if self.holds else max(ratio, math.nextafter(1, 2))


class Comparison:
    """A comparison is made anew for each pass, so it may keep sums over the blocks."""

    text: str
    """The rule with its tolerances. Stored history is comparable only while this stays the same."""
    rounds: ClassVar[bool] = False
    """The reference is first rounded to the output's dtype."""
    forgives_overflow: ClassVar[bool] = True
    """Inf is right where a finite reference is too large for the output's dtype."""
    uses_third_party: ClassVar[bool] = False
    whole: ClassVar[bool] = False
    """It takes the output as one block."""

    def excess(self, block: Block) -> np.ndarray:
        """Returns each element's error over what it is allowed, in a new array. Above 1, it is
        bad.

        This default serves rules that limit only totals, so that they too can point at elements.
        """
        return Elementwise(2.0**-7, floor=1).excess(block)

    def criteria(self, tally: Tally) -> list[Criterion]:
        raise NotImplementedError

    def second_pass(self, tally: Tally) -> Comparison | None:
        """Returns another comparison, for a rule that learns an element's limit only from a
        whole pass.
        """
        return None


@dataclass
class Elementwise(Comparison):
    """`|a - g| <= atol + rtol * max(floor, |g|)`, for all elements or nearly all."""

    rtol: float = 0
    atol: float = 0
    floor: float = 0
    ptol: float = 0
    """The share that may be bad."""
    matched: float = 1
    """The share that must be good. It differs from `ptol` in how the very limit rounds."""

    def __post_init__(self) -> None:
        self.text = self._limit_text()
        if spared := self.ptol or 1 - self.matched:
            self.text += f" for {100 * (1 - spared):.10g}%"

    def excess(self, block: Block) -> np.ndarray:
        allowed: np.ndarray = np.abs(block.expected)
        if self.floor:
            # NumPy vectorises `maximum` for two arrays, but not for an array and a scalar.
            floor = _filled(self.floor, allowed.dtype)[: allowed.size]
            np.maximum(allowed, floor if allowed.size <= BLOCK else self.floor, out=allowed)
        allowed *= self.rtol
        if self.atol:
            allowed += self.atol
        np.divide(block.error, allowed, out=allowed)
        return allowed

    def criteria(self, tally: Tally) -> list[Criterion]:
        if not self.ptol and self.matched == 1:
            return [self._of_every_element(tally)]
        good = (tally.elements - tally.beyond) / tally.elements
        holds = 1 - good <= self.ptol if self.ptol else good >= self.matched
        share = tally.beyond / tally.elements
        return [
            Criterion("share of bad elements", share, self.ptol or 1 - self.matched, holds),
            # Always holds. It lets the ratio rise before the first element turns bad.
            Criterion.at_most("error over its tolerance", tally.peak_within, 1),
        ]

    def _of_every_element(self, tally: Tally) -> Criterion:
        return Criterion.at_most("error over its tolerance", tally.peak, 1)

    def _limit_text(self) -> str:
        scale = f"max({number(self.floor)},|g|)" if self.floor else "|g|"
        terms = [number(self.atol)] * bool(self.atol)
        terms += [f"{number(self.rtol)}*{scale}"] * bool(self.rtol)
        return f"|a-g| <= {' + '.join(terms) or 0}"


class Exact(Elementwise):
    """The values must be equal."""

    rounds = True

    def excess(self, block: Block) -> np.ndarray:
        return np.where(self._differs(block), block.error + 2, 0)

    def _differs(self, block: Block) -> np.ndarray:
        return block.error > 0

    def _of_every_element(self, tally: Tally) -> Criterion:
        return Criterion.none_of("unequal elements", tally.bad, tally.elements)

    def _limit_text(self) -> str:
        return "equal values"


@dataclass
class CodesApart(Elementwise):
    """An 8-bit float's codes, read as int8, differ by at most 1."""

    rounds = True
    dtype: str = field(kw_only=True)

    def excess(self, block: Block) -> np.ndarray:
        apart: np.ndarray = np.abs(self._place(block.actual) - self._place(block.expected))
        return apart

    def _place(self, values: np.ndarray) -> np.ndarray:
        return values.astype(numpy_dtype(self.dtype)).view(np.int8).astype(np.float32)

    def _limit_text(self) -> str:
        return "codes at most 1 apart"


@cache
def _filled(value: float, dtype: np.dtype) -> np.ndarray:
    return np.full(BLOCK, value, dtype)


def numpy_dtype(name: str) -> np.dtype:
    """ml_dtypes teaches NumPy bf16 and the float8s. Most sweeps need not wait for its import."""
    if name == "hifloat8":
        return numpy_hifloat8()
    import ml_dtypes  # noqa: F401

    return np.dtype(name)


def spacing(value: float, dtype: str) -> float:
    """Returns the distance from a magnitude to the dtype's next number.

    At the largest, it is to the one before.
    """
    import ml_dtypes

    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    rounded = float(np.array(value).astype(numpy_dtype(dtype)))
    if not math.isfinite(rounded):
        return 0.0
    return math.ldexp(float(info.eps), math.frexp(max(rounded, float(info.tiny)))[1] - 1)


def number(value: float) -> str:
    """Writes small powers of two as their authors do."""
    mantissa, exponent = math.frexp(value)
    return f"2^{exponent - 1}" if mantissa == 0.5 and exponent < 0 else f"{value:.10g}"
