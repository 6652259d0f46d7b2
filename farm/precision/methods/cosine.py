"""The angle between output and reference. It cannot see a wrong scale."""

import math

import numpy as np
from pydantic import NonNegativeFloat

from farm.precision.comparison import Block, Comparison, Criterion, Tally, number
from farm.precision.methods import Output, method
from farm.precision.methods.ttk import Switched


@method("cosine")
class Cosine(Switched):
    rtol: NonNegativeFloat = 0.01

    def own(self, output: Output) -> Comparison:
        return _Angle(self.rtol)


class _Angle(Comparison):
    def __init__(self, limit: float) -> None:
        self.text = f"1 - cosine <= {number(limit)}"
        self._limit = limit
        self._products = np.zeros(3, np.longdouble)

    def excess(self, block: Block) -> np.ndarray:
        wide = np.float64 if block.error.dtype == np.float32 else np.longdouble  # Holds any square.
        a, g = block.actual.real.astype(wide), block.expected.real.astype(wide)
        self._products += np.array([np.dot(a, g), np.dot(a, a), np.dot(g, g)])
        return super().excess(block)

    def criteria(self, tally: Tally) -> list[Criterion]:
        both, ours, theirs = self._products
        distance = np.maximum(1 - both / np.sqrt(ours * theirs), 0)
        if tally.set_aside:  # As in TTK, there is no cosine with NaN or Inf, nor of zeros.
            share = tally.set_aside / tally.elements
            return [Criterion("1 - cosine", math.nan, self._limit, False, share)]
        return [Criterion.at_most("1 - cosine", float(distance), self._limit)]
