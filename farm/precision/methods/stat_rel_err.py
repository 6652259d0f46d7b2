"""TTK's older default: limits on the mean and the largest relative error."""

import numpy as np
from pydantic import PositiveFloat

from farm.precision.comparison import Block, Comparison, Criterion, Tally, number
from farm.precision.methods import Output, method
from farm.precision.methods.ttk import Switched
from farm.precision.totals import relative_error

_THRESHOLDS = {"float16": 2**-10, "bfloat16": 2**-7, "float8_e4m3fn": 2**-3, "float8_e5m2": 2**-2}


@method("stat_rel_err")
class StatRelErr(Switched):
    threshold: PositiveFloat | None = None

    def own(self, output: Output) -> Comparison:
        return _RelativeErrors(self.threshold or _THRESHOLDS.get(output.dtype, 2**-13))


class _RelativeErrors(Comparison):
    forgives_overflow = False

    def __init__(self, threshold: float) -> None:
        self.text = f"MERE < {number(threshold)}, MARE < 10*{number(threshold)}"
        self._threshold = threshold
        self._sum = self._largest = 0.0

    def excess(self, block: Block) -> np.ndarray:
        relative = relative_error(block.error, block.expected)
        self._sum += float(relative.sum(dtype=np.float64))
        self._largest = max(self._largest, float(relative.max()))
        relative /= 10 * self._threshold
        return relative

    def criteria(self, tally: Tally) -> list[Criterion]:
        mean = self._sum / max(tally.elements - tally.set_aside, 1)
        return [
            Criterion.below("MERE", mean, self._threshold),
            Criterion.below("MARE", self._largest, 10 * self._threshold),
        ]
