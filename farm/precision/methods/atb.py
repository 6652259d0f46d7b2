"""ATB's two precision standards."""

from functools import cache

import numpy as np
from pydantic import NonNegativeFloat

from farm.precision.comparison import (
    Block,
    CodesApart,
    Comparison,
    Criterion,
    Elementwise,
    Exact,
    Tally,
    number,
    numpy_dtype,
)
from farm.precision.methods import Method, Output, method
from farm.precision.rule import PrecisionType as Type
from farm.precision.totals import Totals

_EXACT = (Type.MOVE, Type.CAST, Type.COMPUTE_INTEGER)

# Exponents of two.
_BY_REDUCTION = {
    16384: {"float16": -7, "bfloat16": -6, "float32": -9},
    2048: {"float16": -7, "bfloat16": -6, "float32": -10},
    0: {"float16": -8, "bfloat16": -7, "float32": -11},
}
_HIGH_PRECISION = {"float16": -11, "bfloat16": -8, "float32": -14}
_FUSION = {"float16": -9, "bfloat16": -7, "float32": -12}


@method("atb", "atb-new", "new")
class NewStandard(Method):
    rtol: NonNegativeFloat | None = None
    """Replaces the tolerance of floating-point outputs that are computed, not moved."""

    def comparison(self, output: Output) -> Comparison:
        kind, dtype = output.precision_type, output.dtype
        if kind in _EXACT:
            return Exact()
        if output.is_integer:
            quantised = kind is Type.COMPUTE_QUANT and dtype == "int8"
            return Elementwise(atol=1) if quantised else Exact()
        if self.rtol is not None:
            return Elementwise(self.rtol, floor=1) if self.rtol else Exact()
        if dtype not in _FUSION:
            return _eight_bit(dtype) or Exact()
        if kind is Type.CV_FUSION and output.has_third_party:
            return _CubeVectorFusion(floor=2.0 ** _HIGH_PRECISION[dtype])
        return Elementwise(2.0 ** _exponents(output)[dtype], floor=1)


@method("atb-old", "old")
class OldStandard(Method):
    def comparison(self, output: Output) -> Comparison:
        dtype = output.dtype
        if dtype == "bool":
            return Exact()
        if dtype in ("int8", "int16", "uint16", "uint8"):
            return Elementwise(atol=1, matched=0.99 if dtype == "uint8" else 0.999)
        halves = {"float16": (1e-3, 0.999), "bfloat16": (4e-3, 0.996)}
        limit, matched = halves.get(dtype, (1e-4, 0.9999))
        return _eight_bit(dtype) or Elementwise(limit, limit, matched=matched)


def _exponents(output: Output) -> dict[str, int]:
    if output.precision_type in (Type.VECTOR_FUSION, Type.CV_FUSION):
        return _FUSION
    if output.precision_type is Type.COMPUTE_FLOAT_HIGH_PRECISION:
        return _HIGH_PRECISION
    reduction = output.reduction or 0
    return _BY_REDUCTION[16384 if reduction >= 16384 else 2048 if reduction >= 2048 else 0]


def _eight_bit(dtype: str) -> Comparison | None:
    if dtype == "hifloat8":
        return _UlpsApart(dtype=dtype)
    return CodesApart(dtype=dtype) if dtype in ("float8_e4m3fn", "float8_e5m2") else None


class _UlpsApart(CodesApart):
    """This serves hifloat8, whose codes are not in the order of their values."""

    def _place(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(_every_value(self.dtype), values).astype(np.float32)

    def _limit_text(self) -> str:
        return "at most 1 ulp apart"


@cache
def _every_value(dtype: str) -> np.ndarray:
    return np.unique(np.arange(256, dtype=np.uint8).view(numpy_dtype(dtype)).astype(np.float32))


class _CubeVectorFusion(Comparison):
    uses_third_party = True

    def __init__(self, floor: float) -> None:
        self.text = f"MARE, MERE, RMSE < 10, 2, 2 times max({number(floor)}, the third party's)"
        self._floor = floor
        self._ours, self._theirs = Totals(), Totals()

    def excess(self, block: Block) -> np.ndarray:
        assert block.third_party is not None
        theirs = np.abs(block.third_party - block.expected)
        self._ours.add(block.error, block.expected)
        # A third party's own NaN or Inf must not buy us any room.
        self._theirs.add(np.where(np.isfinite(theirs), theirs, 0), block.expected)
        return super().excess(block)

    def criteria(self, tally: Tally) -> list[Criterion]:
        ratios = self._ours.over(self._theirs, self._floor, tally.elements - tally.set_aside)
        return [
            Criterion.below(name, ratio, limit)
            for (name, ratio), limit in zip(ratios.items(), (10, 2, 2), strict=True)
        ]
