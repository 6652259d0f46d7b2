"""Our error as a multiple of a third party's, both against the reference."""

from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from farm.errors import FarmError
from farm.precision.comparison import Block, Comparison, Criterion, Tally, number, numpy_dtype
from farm.precision.methods import Output, method
from farm.precision.methods.ttk import Switched
from farm.precision.totals import Totals

# Of the ratios of MARE, MERE and RMSE
_LIMITS = {"L0": (10, 2, 2), "L1": (5, 1.5, 1.5), "L2": (2, 1.2, 1.2)}

# What counts as a small value, and as an error in one
_SMALL = {"float16": (2**-11, 2**-16), "bfloat16": (2**-8, 2**-16), "float32": (2**-14, 2**-30)}


@method("cross_check")
class CrossCheck(Switched):
    needs_third_party = True

    level: Literal["L0", "L1", "L2"] = "L1"
    mare_ratio: PositiveFloat | None = None
    mere_ratio: PositiveFloat | None = None
    rmse_ratio: PositiveFloat | None = None
    small_value: PositiveFloat | None = None
    small_value_atol: PositiveFloat | None = None
    floor: PositiveFloat | None = None
    """The least that the third party's errors count as, if not `small_value`."""

    def own(self, output: Output) -> Comparison:
        if output.dtype not in _SMALL:
            raise FarmError(f"cross_check compares {', '.join(_SMALL)}, not {output.dtype}")
        mare, mere, rmse = _LIMITS[self.level]
        small, small_atol = _SMALL[output.dtype]
        return _AgainstThirdParty(
            output.dtype,
            (self.mare_ratio or mare, self.mere_ratio or mere, self.rmse_ratio or rmse),
            self.small_value or small,
            self.small_value_atol or small_atol,
            self.floor,
        )


class _AgainstThirdParty(Comparison):
    uses_third_party = True

    def __init__(
        self, dtype: str, limits: tuple[float, ...], small: float, atol: float, floor: float | None
    ) -> None:
        self.text = (
            f"MARE, MERE, RMSE <= {', '.join(map(number, limits))} times the third party's; "
            f"below {number(small)}, at most twice its errors over {number(atol)}"
        )
        if floor:
            self.text += f"; its errors count as at least {number(floor)}"
        self._floor = floor or small
        self._dtype, self._limits, self._small, self._atol = dtype, limits, small, atol
        self._ours, self._theirs = Totals(), Totals()
        self._large = self._our_small = self._their_small = self._unwitnessed = 0

    def excess(self, block: Block) -> np.ndarray:
        assert block.third_party is not None
        expected, ours = block.expected, block.error
        theirs = np.abs(block.third_party - expected)
        witnessed = np.isfinite(theirs)
        large = witnessed & (np.abs(expected) >= self._small)
        small = witnessed & ~large
        self._large += int(large.sum())
        self._ours.add(ours[large], expected[large])
        self._theirs.add(theirs[large], expected[large])
        self._our_small += int(np.sum(ours[small] > self._atol))
        self._their_small += int(np.sum(theirs[small] > self._atol))
        rounded = expected[~witnessed].astype(numpy_dtype(self._dtype)).astype(expected.dtype)
        self._unwitnessed += int(np.sum(block.actual[~witnessed] != rounded))
        return super().excess(block)

    def criteria(self, tally: Tally) -> list[Criterion]:
        ratios = self._ours.over(self._theirs, self._floor, self._large)
        return [
            *map(Criterion.at_most, ratios, ratios.values(), self._limits),
            Criterion.at_most("small-value ratio", self._our_small / max(self._their_small, 1), 2),
            Criterion.none_of(
                "inexact elements where the third party is not finite",
                self._unwitnessed,
                tally.elements,
            ),
        ]
