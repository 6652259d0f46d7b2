"""What differs between two runs, case by case."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow.compute as pc

from farm.analysis import policy
from farm.analysis.detectors.exact import errors_differ
from farm.analysis.latest import COLUMNS, latest_by
from farm.enums import StrEnum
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


_Moved = tuple[Move, str]
"""With the column that shows it."""

_UNITS = {"status": None, "error_ratio": "error_ratio", "latency_us": "us", "cycles": "cycles"}


def diff(store: Store, first: Run, second: Run, threshold: float | None = None) -> list[Difference]:
    """`threshold` is the share by which a latency must move. By default its device sets it."""
    olds, news = (
        latest_by(read_results(store, run, COLUMNS).filter(_RAN), _CASE) for run in (first, second)
    )
    differences = []
    for case, row in (olds | news).items():
        old, new = olds.get(case, {}), news.get(case, {})
        for move, column in _moves(old, new, threshold):
            fields = {name: row[name] for name in ("case_name", "op", *_CASE)}
            fields |= {"before": old.get(column), "after": new.get(column), "unit": _UNITS[column]}
            worse = move is Move.SLOWER or (_is_worse(move, new) and not new["known_failure"])
            differences.append(Difference(move, **fields, worse=worse))
    return sorted(differences, key=lambda each: list(Move).index(each.change))


def _moves(old: Record, new: Record, threshold: float | None) -> Iterator[_Moved]:
    def alike(measure: str, *methods: str) -> bool:
        return None not in (old[measure], new[measure]) and all(old[m] == new[m] for m in methods)

    def by_size(column: str, rise: Move, fall: Move) -> _Moved:
        return rise if new[column] > old[column] else fall, column

    if not (old and new):
        yield Move.ADDED if new else Move.VANISHED, "status"
        return
    if [old["status"], new["status"]].count(Status.PASSED) == 1:
        yield Move.FIXED if new["status"] == Status.PASSED else Move.NEWLY_FAILING, "status"
        return
    if alike("error_ratio", "error_basis") and errors_differ(
        old["error_ratio"], new["error_ratio"]
    ):
        yield by_size("error_ratio", Move.LESS_ACCURATE, Move.MORE_ACCURATE)
    if alike("cycles") and old["cycles"] != new["cycles"]:
        yield by_size("cycles", Move.SLOWER, Move.FASTER)
    if alike("latency_us", "chip", "timing_method"):
        if threshold is None:
            noise = policy.NOISE.get(new["device"], 0)
            threshold = max(policy.SMALLEST_SLOWDOWN, policy.DIFF_DEVIATIONS * noise)
        low, high = sorted([old["latency_us"], new["latency_us"]])
        if high > low * (1 + threshold):
            yield by_size("latency_us", Move.SLOWER, Move.FASTER)


def _is_worse(move: Move, new: Record) -> bool:
    added_broken = move is Move.ADDED and new["status"] != Status.PASSED
    return added_broken or move in (Move.NEWLY_FAILING, Move.LESS_ACCURATE)
