"""What a chip can do at best, and how near to that a timed case came."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, PositiveFloat, PositiveInt

from farm.errors import FarmError
from farm.settings import Section
from farm.socs import Soc

K = TypeVar("K")
Bound = Literal["memory", "compute", "launch"]
ProductType = Literal["float16", "bfloat16", "float32", "int8"]


@dataclass(frozen=True, slots=True)
class Cost:
    """The least work that any kernel must do for a case."""

    bytes_moved: int
    flops: int | None = None
    """A multiplication and an addition count as two. None means that they were not counted."""
    dtype: str | None = None
    """The torch name of the type in which it computes."""


class TimeLimit(NamedTuple):
    us: float
    bound: Bound


class Peaks(Section):
    """The figures of one chip. A job gives only those that it overrides."""

    memory_gb_s: PositiveFloat | None = None
    cache_gb_s: dict[PositiveInt, PositiveFloat] = {}
    """The bandwidth for data that stays in a cache, by the data's size in bytes."""
    tflops: dict[ProductType, PositiveFloat] = {}
    launch_us: PositiveFloat | None = None
    """The time of a call that has almost no work to do."""

    def __str__(self) -> str:
        parts = [f"{self.memory_gb_s:,.0f} GB/s"] if self.memory_gb_s else []
        parts += [f"{rate:.3g} TFLOPS in {dtype}" for dtype, rate in self.tflops.items()]
        parts += [f"{self.launch_us:.3g} us for a launch"] if self.launch_us else []
        return ", ".join(parts)

    def overridden_by(self, other: "Peaks") -> "Peaks":
        given = {name: value for name, value in other if value}
        return self.model_copy(update=given | {"tflops": self.tflops | other.tflops})

    def best_of(self, other: "Peaks") -> "Peaks":
        """Something else can only slow a measurement down, so the better figure is the truer."""
        pair = (self, other)
        return Peaks(
            memory_gb_s=max(filter(None, (each.memory_gb_s for each in pair)), default=None),
            cache_gb_s=_highest(self.cache_gb_s, other.cache_gb_s),
            tflops=_highest(self.tflops, other.tflops),
            launch_us=min(filter(None, (each.launch_us for each in pair)), default=None),
        )

    def limit(self, cost: Cost, latency_us: float, *, warm: bool) -> TimeLimit | None:
        """Returns the least time that the case can take, and what sets it."""
        if not self.memory_gb_s:
            return None
        gb_s = max(self.memory_gb_s, self._cached_gb_s(cost.bytes_moved) if warm else 0)
        tflops = self._tflops_for(cost.dtype)
        limits = (
            TimeLimit(cost.bytes_moved / gb_s / 1e3, "memory"),
            TimeLimit((cost.flops or 0) / tflops / 1e6 if tflops else 0, "compute"),
            # A kernel's own time can be shorter than a whole call.
            TimeLimit(min(self.launch_us or 0, latency_us), "launch"),
        )
        return max(limits, key=lambda limit: limit.us)

    def _cached_gb_s(self, size: int) -> float:
        """Small data is never slower than large. Past the largest size, the gain fades out."""
        sizes = sorted(self.cache_gb_s)
        above = max((self.cache_gb_s[each] for each in sizes if each >= size), default=0)
        if not (below := [each for each in sizes if each < size]):
            return above
        floor = max(above, self.memory_gb_s or 0)
        nearness = max(1 - math.log2(size / below[-1]), 0)
        return floor + max(self.cache_gb_s[below[-1]] - floor, 0) * nearness

    def _tflops_for(self, dtype: str | None) -> float | None:
        """A kernel may widen its operands, and 8-bit products run twice as fast as 16-bit ones."""
        rates = {str(name): rate for name, rate in self.tflops.items()}
        if dtype in ("float16", "bfloat16"):
            return max(rates.get(dtype, 0), rates.get("float32", 0)) or None
        if dtype and dtype.startswith(("int8", "uint8", "float8")):
            return rates.get("int8") or 2 * max(rates.values(), default=0) or None
        return rates.get("float32")


def _highest(ones: dict[K, float], others: dict[K, float]) -> dict[K, float]:
    return {key: max(ones.get(key, 0), others.get(key, 0)) for key in ones | others}


def _chip_or_soc(typed: str) -> str:
    name = typed.strip().lower()
    if name not in ("cpu", "cuda"):
        name = f"ascend{name.removeprefix('ascend')}"
        try:
            Soc.of_chip(name)
        except FarmError:
            raise ValueError(
                "name a SoC or a chip, such as Ascend950, 910B3, cuda or cpu"
            ) from None
    return name


Overrides = dict[Annotated[str, AfterValidator(_chip_or_soc)], Peaks]
"""A job's own figures, by the name of a SoC or of a chip in lower case."""
