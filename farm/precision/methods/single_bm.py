"""ATK's older rule: a limit on every element's error, and one on the mean of the signed errors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat

from farm.precision.comparison import (
    Block,
    Comparison,
    Criterion,
    Elementwise,
    Exact,
    Tally,
    number,
)
from farm.precision.methods import Method, Output, method

# Exponents of two for float16, bfloat16 and the wider types.
_ERRORS = {
    "high_precision": (-11, -8, -14),
    "high_performance": (-7, -6, -11),
    "vector_fused": (-9, -7, -12),
}
_BIASES = (-10, -7, -14)


@method("single_bm")
class SingleBenchmark(Method):
    type: Literal["high_precision", "high_performance", "vector_fused"] = "high_precision"
    error: NonNegativeFloat | None = None
    bias: NonNegativeFloat | None = None

    def comparison(self, output: Output) -> Comparison:
        if output.is_integer or "float8" in output.dtype or self.error == 0:
            return Exact()
        column = {"float16": 0, "bfloat16": 1}.get(output.dtype, 2)
        error = self.error or 2.0 ** _ERRORS[self.type][column]
        bias = 2.0 ** _BIASES[column] if self.bias is None else self.bias
        return _Unbiased(error, floor=1, bias=bias)


@dataclass(kw_only=True)
class _Unbiased(Elementwise):
    bias: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self.text += f", and its signed mean <= {number(self.bias)}"
        self._sum = 0j

    def excess(self, block: Block) -> np.ndarray:
        signed = (block.actual - block.expected) / np.maximum(np.abs(block.expected), 1)
        self._sum += complex(signed.sum(dtype=np.result_type(signed, np.float64)))
        return super().excess(block)

    def criteria(self, tally: Tally) -> list[Criterion]:
        mean = abs(self._sum) / max(tally.elements - tally.set_aside, 1)
        return [*super().criteria(tally), Criterion.at_most("mean signed error", mean, self.bias)]
