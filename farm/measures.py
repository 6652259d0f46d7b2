"""The figures that have a history. Reports, trends, diffs and regressions loop over this table."""

from dataclasses import dataclass
from typing import Any, Literal

from farm.registry import Registry


@dataclass(frozen=True)
class Measure:
    name: str
    column: str
    """A stored column, or else a key of `Outcome.measures`."""
    unit: str
    """No two measures share one, because regressions and acceptances name a measure by it."""
    detector: Literal["noisy", "exact", "error"]
    """`noisy` varies from run to run and `exact` does not. Both are positive, and count only for
    a case that passed. An `error` counts for a failure too, and may move a little unnoticed."""
    basis: tuple[str, ...] = ()
    """The columns that must be equal for two values to be compared."""
    higher_is_better: bool = False
    """An `error` cannot have this."""

    @property
    def is_error(self) -> bool:
        return self.detector == "error"

    @property
    def summary_column(self) -> str:
        """Names its figure for many cases: the worst error, or an index of the other measures."""
        return self.column if self.is_error else f"{self.name}_index"

    def as_cost(self, values: Any) -> Any:
        """Turns values into ones where higher is worse. Applied again, it turns them back."""
        return 1 / values if self.higher_is_better else values


MEASURES: Registry[Measure] = Registry("measure", None)


def measure(entry: Measure) -> Measure:
    """Registers a measure."""
    MEASURES.add(entry.name, entry)
    return entry


def measure_columns() -> list[str]:
    """Returns the columns of every measure and of its basis."""
    names = (name for each in MEASURES.values() for name in (each.column, *each.basis))
    return list(dict.fromkeys(names))


LATENCY = measure(Measure("latency", "latency_us", "us", "noisy", ("chip", "timing_method")))
measure(Measure("cycles", "cycles", "cycles", "exact"))
ERROR = measure(Measure("error", "error_ratio", "error_ratio", "error", ("error_basis",)))
