"""How many cycles a kernel took, by three measures."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from farm.formats.simulator.logs.instructions import InstructionLog, Unit

_VECTOR_FUNCTION = "VF"


@dataclass(frozen=True)
class CycleTotals:
    """A measure that the logs do not allow is None."""

    unit: str
    first_issue: int | None
    last_completion: int | None
    task_span: int | None
    """The cycles from the task's start to its last tick, as the trailer gives them."""
    vector_window: int | None
    """The cycles from the first vector function's issue to the last one's completion."""

    def record(self) -> dict[str, Any]:
        return {"unit": self.unit, "span": span([self])} | vars(self)


def totals(unit: Unit) -> CycleTotals:
    first, first_vector = _extremes(unit.issues, latest=False)
    last, last_vector = _extremes(unit.completions, latest=True)
    task = next((log.task_cycles for log in unit.logs if log.task_cycles is not None), None)
    return CycleTotals(unit.name, first, last, task, _between(first_vector, last_vector))


def span(units: Iterable[CycleTotals]) -> int | None:
    """Returns the cycles from the first issue to the last completion, on any of the units."""
    ends = [(unit.first_issue, unit.last_completion) for unit in units]
    first = min((issue for issue, _ in ends if issue is not None), default=None)
    last = max((done for _, done in ends if done is not None), default=None)
    return _between(first, last)


def _extremes(log: InstructionLog | None, *, latest: bool) -> tuple[int | None, int | None]:
    """Returns the first or last cycle of any instruction, and that of a vector function."""
    pick = max if latest else min
    overall = vector = None
    for line in log or ():
        overall = line.cycle if overall is None else pick(overall, line.cycle)
        if line.mnemonic == _VECTOR_FUNCTION:
            vector = line.cycle if vector is None else pick(vector, line.cycle)
    return overall, vector


def _between(first: int | None, last: int | None) -> int | None:
    return None if first is None or last is None else last - first
