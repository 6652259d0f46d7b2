"""For random operators: the output and its reference must look like samples of one distribution."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from farm.precision.comparison import Block, Comparison, Criterion, Exact, Tally, number
from farm.precision.methods import Method, Output, method

LEAST_SAMPLE = 100
"""On fewer elements, a test of the distribution would pass nearly any output."""


@method("distribution")
class Distribution(Method):
    significance: Annotated[float, Field(gt=0, lt=1)] = 0.01

    def comparison(self, output: Output) -> Comparison:
        if math.prod(output.shape) < LEAST_SAMPLE:
            return Exact()
        return _KolmogorovSmirnov(self.significance)


class _KolmogorovSmirnov(Comparison):
    whole = True
    rounds = True

    def __init__(self, significance: float) -> None:
        self.text = f"two-sample Kolmogorov-Smirnov test at {number(significance)}"
        self._significance = significance
        self._distance = 0.0

    def excess(self, block: Block) -> np.ndarray:
        ours, theirs = np.sort(block.actual), np.sort(block.expected)
        points = np.concatenate([ours, theirs])
        gaps = np.searchsorted(ours, points, "right") - np.searchsorted(theirs, points, "right")
        self._distance = float(np.abs(gaps).max()) / ours.size
        return np.zeros(ours.size)  # No single element is wrong.

    def criteria(self, tally: Tally) -> list[Criterion]:
        critical = math.sqrt(-math.log(self._significance / 2) / tally.elements)
        return [Criterion.at_most("distance between the distributions", self._distance, critical)]
