"""What differs between two runs, case by case."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from farm.analysis import policy
from farm.analysis.detectors.exact import errors_differ
from farm.analysis.per_case import case_columns, per_case
from farm.enums import StrEnum
from farm.measures import MEASURES, Measure
from farm.outcome import NOT_RUN, TESTED, Status, is_intended_skip
from farm.store.layout import Store
from farm.store.reading import DamagedRun, read_results
from farm.store.runs import Run, State
from farm.store.schema import Record

_CASE = ("case_id", "soc", "target_soc")


class Move(StrEnum):
    """In the order that they are listed."""

    NEWLY_FAILING = "newly_failing"
    NO_LONGER_TESTED = "no_longer_tested"
    LESS_ACCURATE = "less_accurate"
    SLOWER = "slower"
    NOT_COMPARED = "not_compared"
    OTHER_STATUS = "other_status"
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
    why: str | None
    """The reason why the case was not compared, or is no longer tested."""


@dataclass(frozen=True)
class Diff:
    differences: list[Difference]
    doubts: list[str]
    """Says what the comparison could not tell of the runs as a whole."""
    unchanged: list[Record]

    @property
    def is_worse(self) -> bool:
        return any(each.worse for each in self.differences)

    @property
    def is_conclusive(self) -> bool:
        moves = {each.change for each in self.differences}
        return not self.doubts and Move.NOT_COMPARED not in moves


class _Moved(NamedTuple):
    move: Move
    measure: Measure | None = None
    why: str | None = None


def counterpart(store: Store, name: str, track: str, second: Run) -> Run:
    """Finds the run to hold against `second`. `latest` and `previous` pass over other SoCs."""
    first = store.find(name, track)
    if name.partition("@")[0] not in ("latest", "previous"):
        return first
    wanted = _socs(store, second)
    runs = [run for run in store.every_run() if run.may_be_on(first.track) and not run.experiment]
    for run in runs[: [each.run_id for each in runs].index(first.run_id) + 1][::-1]:
        # An earlier run must not stand in for one whose SoCs are unknown.
        if not (wanted and (socs := _socs(store, run))) or socs & wanted:
            return run
    return first


def _socs(store: Store, run: Run) -> set[tuple[str, str]]:
    try:
        places = read_results(store, run, ["soc", "target_soc"]).group_by(["soc", "target_soc"])
    except DamagedRun:
        return set()
    return {(row["soc"], row["target_soc"]) for row in places.aggregate([]).to_pylist()}


def diff(
    store: Store,
    first: Run,
    second: Run,
    threshold: float | None = None,
    wanted: Callable[[Record], bool] = bool,
) -> Diff:
    """`threshold` is the share by which a latency must move. By default its device sets it."""
    tables = [read_results(store, run, case_columns()) for run in (first, second)]
    runs = [run.holding(len(table)) for run, table in zip((first, second), tables, strict=True)]
    unfinished = [run for run in runs if run.state is not State.COMPLETE]
    olds, news = (
        {case: row for case, row in per_case(table, _CASE).items() if wanted(row)}
        for table in tables
    )
    differences = []
    for case, row in (olds | news).items():
        old, new = olds.get(case, {}), news.get(case, {})
        moves = _moves(old, new, threshold)
        if not new and runs[1] in unfinished:
            moves = iter([_Moved(Move.NOT_COMPARED, why="the second run has no result for it")])
        for move, measure, why in moves:
            column, unit = (measure.column, measure.unit) if measure else ("status", None)
            fields = {name: row[name] for name in ("case_name", "op", *_CASE)}
            fields |= {"before": old.get(column), "after": new.get(column), "unit": unit}
            differences.append(Difference(move, **fields, worse=_is_worse(move, new), why=why))
    doubts = [
        f"run {run.run_id} is incomplete, as {run.stopped_by or 'it is still running'}"
        for run in unfinished
    ]
    if not any(_ran(old) and _ran(news.get(case, {})) for case, old in olds.items()):
        doubts.append("no case ran in both runs")
    differences.sort(key=lambda each: list(Move).index(each.change))
    changed = {(each.case_id, each.soc, each.target_soc) for each in differences}
    return Diff(
        differences,
        doubts,
        [row for case, row in news.items() if case not in changed and _ran(row)],
    )


def _ran(row: Record) -> bool:
    """A row that is only timed is `skipped`, and has run all the same."""
    return bool(row) and (row["status"] not in NOT_RUN or row["timing_method"] is not None)


def _moves(old: Record, new: Record, threshold: float | None) -> Iterator[_Moved]:
    before, after = old.get("status"), new.get("status")
    if not (old and new):
        if _ran(old or new):
            yield _Moved(Move.ADDED if new else Move.VANISHED)
    elif before == after:
        yield from _measured(old, new, threshold)
    elif before in NOT_RUN:
        yield _Moved(Move.OTHER_STATUS if after in NOT_RUN else Move.ADDED)
    elif after == Status.SKIPPED and is_intended_skip(new["reason"]):
        yield _Moved(Move.VANISHED, why=new["reason"])
    elif Status.PASSED in (before, after) and after not in NOT_RUN:
        yield _Moved(Move.FIXED if after == Status.PASSED else Move.NEWLY_FAILING)
    elif before in TESTED and after not in TESTED:
        yield _Moved(Move.NO_LONGER_TESTED, why=new["reason"])
    else:
        yield _Moved(Move.OTHER_STATUS)


def _measured(old: Record, new: Record, threshold: float | None) -> Iterator[_Moved]:
    if threshold is None:
        noise = policy.NOISE.get(new["device"], 0)
        threshold = max(policy.SMALLEST_SLOWDOWN, policy.DIFF_DEVIATIONS * noise)
    for measure in MEASURES.values():
        values = old[measure.column], new[measure.column]
        if why := _why_unlike(old, new, measure):
            yield _Moved(Move.NOT_COMPARED, measure, why)
        elif None not in values:
            before, after = map(measure.as_cost, values)
            margin = threshold if measure.detector == "noisy" else 0
            if measure.is_error:
                if errors_differ(before, after):
                    yield _Moved(
                        Move.LESS_ACCURATE if after > before else Move.MORE_ACCURATE, measure
                    )
            elif max(before, after) > min(before, after) * (1 + margin):
                yield _Moved(Move.SLOWER if after > before else Move.FASTER, measure)


def _why_unlike(old: Record, new: Record, measure: Measure) -> str | None:
    """Says why two values of a measure cannot be compared, if either run took one."""
    sides = {"first": old, "second": new}
    lacking = [name for name, row in sides.items() if row[measure.column] is None]
    if disturbed := [name for name in lacking if measure.name in sides[name]["disturbed"]]:
        return f"it was disturbed in the {' and the '.join(disturbed)} run"
    if lacking:
        return f"it was not measured in the {lacking[0]} run" if len(lacking) == 1 else None
    unlike = [name for name in measure.basis if old[name] != new[name]]
    return "; ".join(f"{name} was {old[name]!r} and is {new[name]!r}" for name in unlike)


def _is_worse(move: Move, new: Record) -> bool:
    """A known failure excuses a case's status. It excuses an error only while the case fails."""
    if move is Move.SLOWER or (move is Move.LESS_ACCURATE and new["status"] == Status.PASSED):
        return True
    added_broken = move is Move.ADDED and new["status"] not in (Status.PASSED, *NOT_RUN)
    broke = move in (Move.NEWLY_FAILING, Move.NO_LONGER_TESTED, Move.LESS_ACCURATE)
    return (added_broken or broke) and not new["known_failure"]
