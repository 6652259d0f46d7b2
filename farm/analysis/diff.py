"""What differs between two runs, case by case."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow.compute as pc

from farm.analysis import policy
from farm.analysis.detectors.exact import errors_differ
from farm.analysis.per_case import case_columns, per_case
from farm.enums import StrEnum
from farm.measures import MEASURES, Measure
from farm.outcome import NOT_RUN, Status
from farm.store.layout import Store
from farm.store.reading import read_results
from farm.store.runs import Run
from farm.store.schema import Record

_CASE = ("case_id", "soc", "target_soc")
_RAN = ~pc.field("status").isin([status.value for status in NOT_RUN])


class Move(StrEnum):
    """In the order that they are listed."""

    NEWLY_FAILING = "newly_failing"
    LESS_ACCURATE = "less_accurate"
    SLOWER = "slower"
    FIXED = "fixed"
    MORE_ACCURATE = "more_accurate"
    FASTER = "faster"
    ADDED = "added"
    VANISHED = "vanished"


@dataclass(frozen=True)
class Difference:
    change: Move
    case_name: str
    op: str
    case_id: str
    soc: str
    target_soc: str
    before: float | str | None
    after: float | str | None
    unit: str | None
    worse: bool


def diff(store: Store, first: Run, second: Run, threshold: float | None = None) -> list[Difference]:
    """`threshold` is the share by which a latency must move. By default its device sets it."""
    olds, news = (
        per_case(read_results(store, run, case_columns()).filter(_RAN), _CASE)
        for run in (first, second)
    )
    differences = []
    for case, row in (olds | news).items():
        old, new = olds.get(case, {}), news.get(case, {})
        for move, measure in _moves(old, new, threshold):
            column, unit = (measure.column, measure.unit) if measure else ("status", None)
            fields = {name: row[name] for name in ("case_name", "op", *_CASE)}
            fields |= {"before": old.get(column), "after": new.get(column), "unit": unit}
            worse = move is Move.SLOWER or (_is_worse(move, new) and not new["known_failure"])
            differences.append(Difference(move, **fields, worse=worse))
    return sorted(differences, key=lambda each: list(Move).index(each.change))


def _moves(
    old: Record, new: Record, threshold: float | None
) -> Iterator[tuple[Move, Measure | None]]:
    if not (old and new):
        yield Move.ADDED if new else Move.VANISHED, None
        return
    if [old["status"], new["status"]].count(Status.PASSED) == 1:
        yield Move.FIXED if new["status"] == Status.PASSED else Move.NEWLY_FAILING, None
        return
    if threshold is None:
        noise = policy.NOISE.get(new["device"], 0)
        threshold = max(policy.SMALLEST_SLOWDOWN, policy.DIFF_DEVIATIONS * noise)
    for measure in MEASURES.values():
        values = old[measure.column], new[measure.column]
        if None in values or any(old[name] != new[name] for name in measure.basis):
            continue
        before, after = map(measure.as_cost, values)
        margin = threshold if measure.detector == "noisy" else 0
        if measure.is_error:
            if errors_differ(before, after):
                yield Move.LESS_ACCURATE if after > before else Move.MORE_ACCURATE, measure
        elif max(before, after) > min(before, after) * (1 + margin):
            yield Move.SLOWER if after > before else Move.FASTER, measure


def _is_worse(move: Move, new: Record) -> bool:
    added_broken = move is Move.ADDED and new["status"] != Status.PASSED
    return added_broken or move in (Move.NEWLY_FAILING, Move.LESS_ACCURATE)
