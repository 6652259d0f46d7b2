"""TTK's default: nearly every element is close, and none is far."""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from farm.precision.comparison import (
    Block,
    Comparison,
    Criterion,
    Elementwise,
    Tally,
    number,
    spacing,
)
from farm.precision.methods import Output, method
from farm.precision.methods.ttk import Share, Switched

# rtol, atol, and the least that the largest error may reach
_TOLERANCES = {
    "float16": (2**-9, 2**-9, 0.1),
    "bfloat16": (2**-6, 2**-6, 1.0),
    "float32": (2**-10, 2**-16, 0.01),
    "float8_e4m3fn": (2**-2, 2**-4, 1.0),
    "float8_e5m2": (2**-1, 2**-3, 0.1),
}


@method("mixed", "mix_tolerance")
class Mixed(Switched):
    rtol: NonNegativeFloat | None = None
    atol: NonNegativeFloat | None = None
    required_matched_ratio: Share = 0.99
    max_abs_error_limit: PositiveFloat | None = None

    def own(self, output: Output) -> Comparison:
        rtol, atol, least = _TOLERANCES.get(output.dtype, _TOLERANCES["float32"])
        return _Capped(
            rtol if self.rtol is None else self.rtol,
            atol if self.atol is None else self.atol,
            matched=self.required_matched_ratio,
            dtype=output.dtype,
            cap=self.max_abs_error_limit or least,
            fixed=self.max_abs_error_limit is not None,
        )


@dataclass(kw_only=True)
class _Capped(Elementwise):
    dtype: str
    cap: float
    fixed: bool
    """If this is not set, the cap widens to 32 ulp of the reference at the largest error."""

    def __post_init__(self) -> None:
        super().__post_init__()
        cap = number(self.cap) if self.fixed else f"max({number(self.cap)}, 32 ulp)"
        self.text += f", and <= {cap} for all"

    def excess(self, block: Block) -> np.ndarray:
        excess = super().excess(block)
        return np.fmax(excess, block.error / self.cap) if self.fixed else excess

    def criteria(self, tally: Tally) -> list[Criterion]:
        largest = Criterion.at_most("largest error", tally.largest_error, self._cap(tally))
        return [*super().criteria(tally), largest]

    def second_pass(self, tally: Tally) -> Comparison | None:
        if self.fixed or tally.largest_error <= self.cap:
            return None
        cap = self._cap(tally)
        return replace(self, cap=cap, fixed=True) if tally.largest_error > cap else None

    def _cap(self, tally: Tally) -> float:
        if self.fixed:
            return self.cap
        return max(self.cap, 32 * spacing(tally.expected_at_largest, self.dtype))
