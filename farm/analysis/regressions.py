"""Every change in a track's history, and whether it is still open.

Nothing is remembered between calls: the answer follows from the results and the acceptances.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import NamedTuple

import numpy as np

from farm.analysis import policy
from farm.analysis.changes import Change, ChangeKind, ChangeState
from farm.analysis.columns import Floats, Ints
from farm.analysis.detectors import latency
from farm.analysis.detectors.change_point import ChangePoint
from farm.analysis.detectors.exact import detect_errors, detect_exact, errors_differ
from farm.analysis.detectors.status import detect_failures, fold_flapping
from farm.analysis.history import STATUSES, History, Series, ranks
from farm.analysis.suspects import Suspects, groups
from farm.analysis.timings import timings_of
from farm.measures import LATENCY, MEASURES, Measure
from farm.outcome import BLAMED, TESTED
from farm.store import acceptances
from farm.store.acceptances import Acceptance
from farm.store.layout import Store
from farm.store.reading import runs_of
from farm.store.runs import Run, State

_TESTED, _BLAMED = ranks(TESTED), ranks(BLAMED)
_SUBJECT = ("track", "kind", "unit", "soc", "target_soc", "provider")
"""What, besides its case, an acceptance is of."""


class _Found(NamedTuple):
    measure: Measure | None
    """None for a change of status."""
    point: ChangePoint
    rows: Ints
    values: Floats
    """Both are of the whole line."""


@dataclass(frozen=True)
class TrackChanges:
    changes: list[Change]
    """Newest first."""
    damaged: list[Run]
    """Left out of the search."""

    @property
    def open(self) -> list[Change]:
        return [change for change in self.changes if change.is_open]


def read_changes(store: Store, runs: Sequence[Run]) -> TrackChanges:
    return changes_in(store, History(store, searched(store, runs)))


def changes_in(store: Store, history: History) -> TrackChanges:
    return TrackChanges(find_changes(history, acceptances.read(store)), history.damaged)


def series_of(change: Change) -> Series:
    return Series(change.case_id, change.soc, change.target_soc, change.provider)


def up_to(store: Store, run: Run) -> list[Run]:
    """The run's track as it was when the run was its latest."""
    place = run.started_at, run.run_id
    return [*(r for r in store.runs(run.track) if (r.started_at, r.run_id) < place), run]


def changes_on(store: Store, track: str) -> list[Change]:
    return find_changes(history_of(store, track), acceptances.read(store))


def history_of(store: Store, track: str) -> History:
    return History(store, searched(store, runs_of(store, track)))


def searched(store: Store, runs: Iterable[Run]) -> list[Run]:
    """A sweep counts once it has ended, since it has yet to retry and confirm what looks wrong.

    One that is resumed has ended before, and what it found then stays found.
    """

    return [run for run in runs if run.state is not State.RUNNING or store.was_resumed(run)]


def find_changes(history: History, accepted: Iterable[Acceptance] = ()) -> list[Change]:
    """Newest first. The history must be of one track."""
    found = list(_statuses(history))
    found += [each for measure in MEASURES.values() for each in _moves(history, measure)]
    starts = [_possible_starts(history, each) for each in found]
    suspects, lapsed_before = Suspects(history), _lapsed_before(history.runs)
    by_case = defaultdict(list)
    for acceptance in accepted:
        by_case[acceptance.case_id].append(acceptance)

    changes = []
    for each, group in zip(found, groups(history.runs, starts), strict=True):
        change = _change(history, each, group, suspects)
        if change.is_open:
            change = _settle(
                history, change, int(each.rows[-1]), by_case[change.case_id], lapsed_before
            )
        changes.append(change)
    changes.sort(key=lambda change: (change.group, change.op, change.case_name))
    changes.sort(key=lambda change: change.started_at, reverse=True)
    return changes


def accept(store: Store, changes: Sequence[Change], note: str) -> list[Change]:
    """Closes these regressions, and returns them closed. Any that start later are new ones."""
    latest = {run.track: run.started_at for run in store.runs()}
    records = [
        Acceptance(
            **{name: getattr(change, name) for name in (*_SUBJECT, "case_id")},
            # Later results can move the start of a slowdown back.
            since=change.good_since if _is_noisy(change) else change.started_at,
            until=latest[change.track],
            level=None if isinstance(change.after, str) else change.after,
            note=note,
            accepted_at=datetime.now(timezone.utc),
        )
        for change in changes
    ]
    acceptances.add(store, records)
    return list(map(_accepted, changes, records))


def _accepted(change: Change, acceptance: Acceptance) -> Change:
    note, closed_at = acceptance.note, acceptance.accepted_at
    return replace(change, state=ChangeState.ACCEPTED, note=note, closed_at=closed_at)


def _statuses(history: History) -> Iterator[_Found]:
    lines = history.status
    for line in lines.varying():
        span = lines.span(line)
        tested = np.isin(lines.values[span], _TESTED)
        rows, values = lines.rows[span][tested], lines.values[span][tested]
        for point in detect_failures(np.isin(values, _BLAMED).tolist(), _retried(history, rows)):
            yield _Found(None, point, rows, values)


def _moves(history: History, measure: Measure) -> Iterator[_Found]:
    lines = history.of(measure)
    for line, points in _DETECTORS[measure.detector](history, measure):
        span = lines.span(line)
        for point in points:
            yield _Found(measure, point, lines.rows[span], lines.values[span])


_Detected = Iterator[tuple[int, list[ChangePoint]]]


def _in_errors(history: History, measure: Measure) -> _Detected:
    lines = history.of(measure)
    for line in lines.varying():
        rows, values = lines.rows[lines.span(line)], lines.values[lines.span(line)]
        if errors_differ(values.min(), values.max()):
            points = detect_errors(values.tolist())
            yield line, fold_flapping(points, len(rows), _retried(history, rows))


def _in_noisy(history: History, measure: Measure) -> _Detected:
    if measure is LATENCY:  # Only a latency has samples and second measurements.
        return latency.detect(*timings_of(history))
    lines = history.of(measure)
    return latency.detect(measure.as_cost(lines.values), lines.offsets)


def _in_exact(history: History, measure: Measure) -> _Detected:
    lines = history.of(measure)
    for line in lines.varying():
        yield line, detect_exact(measure.as_cost(lines.values[lines.span(line)]).tolist())


_DETECTORS = {"error": _in_errors, "noisy": _in_noisy, "exact": _in_exact}


def _retried(history: History, rows: Ints) -> list[int]:
    return list(np.flatnonzero(history.flaky[rows]).tolist())


def _possible_starts(history: History, found: _Found) -> list[int]:
    at, doubt = found.point.at, found.point.doubt
    places = range(max(at - doubt, 1), min(at + doubt + 1, len(found.rows)))
    return [int(history.run_of[found.rows[p]]) for p in sorted(places, key=lambda p: abs(p - at))]


def _change(history: History, found: _Found, group: str, suspects: Suspects) -> Change:
    measure, point, rows, values = found
    row = int(rows[point.at])
    run = history.runs[history.run_of[row]]
    good_row = rows[max(point.at - policy.GOOD_POINTS, 0)]
    state, closed_at = ChangeState.OPEN, None
    if point.flaky:
        state = ChangeState.FLAKY
    elif not point.worse:
        state = ChangeState.IMPROVEMENT
    elif point.recovered_at is not None:
        state = ChangeState.RECOVERED
        closed_at = history.runs[history.run_of[rows[point.recovered_at]]].started_at
    shown: Sequence[float | str]
    if measure is None:
        shown = [STATUSES[int(values[at])].value for at in (point.at - 1, point.at, -1)]
    else:
        figures = measure.as_cost(point.before), measure.as_cost(point.after), values[-1]
        shown = [_rounded(float(value), measure) for value in figures]
    simulated = measure is not None and measure.detector == "exact"
    return Change(
        ChangeKind.of(measure),
        state,
        *history.names(row)[0],
        *history.series(row),
        track=run.track,
        run_id=run.run_id,
        started_at=run.started_at,
        before=shown[0],
        after=shown[1],
        latest=shown[2],
        unit=measure.unit if measure else None,
        evidence=point.evidence,
        group=group,
        suspects=suspects.between(int(rows[point.at - 1]), row, simulated=simulated),
        good_since=history.runs[history.run_of[good_row]].started_at,
        closed_at=closed_at,
    )


def _rounded(value: float, measure: Measure) -> float:
    if measure.detector == "noisy":
        return float(f"{value:.6g}")
    return (
        round(value) if measure.detector == "exact" and abs(value - round(value)) < 1e-6 else value
    )


def _is_noisy(change: Change) -> bool:
    return change.measure is not None and change.measure.detector == "noisy"


def _settle(
    history: History,
    change: Change,
    last_row: int,
    accepted: Sequence[Acceptance],
    lapsed_before: int,
) -> Change:
    """A regression that has not recovered may still be closed."""
    for acceptance in reversed(accepted):
        if _covers(acceptance, change):
            return _accepted(change, acceptance)
    known = history.columns.text("known_failure", last_row)
    if known and change.kind is not ChangeKind.LATENCY:
        return replace(change, state=ChangeState.ACCEPTED, note=f"known failure: {known}")
    if history.run_of[last_row] < lapsed_before:
        return replace(change, state=ChangeState.LAPSED)
    return change


def _covers(acceptance: Acceptance, change: Change) -> bool:
    if any(getattr(acceptance, name) != getattr(change, name) for name in _SUBJECT):
        return False
    if acceptance.level is not None and (measure := change.measure):
        slack = (
            policy.ERROR_RISE if change.kind is ChangeKind.PRECISION else policy.SMALLEST_SLOWDOWN
        )
        limit = measure.as_cost(acceptance.level) * (1 + slack)
        if change.evidence == "creep" and measure.as_cost(change.after) > limit:
            return False
    return acceptance.since <= change.started_at <= acceptance.until


def _lapsed_before(runs: Sequence[Run]) -> int:
    """A line whose last point is in an earlier run than this is no longer being measured."""
    complete = [index for index, run in enumerate(runs) if run.state is State.COMPLETE]
    if len(complete) < policy.LAPSE_RUNS:
        return 0
    horizon = runs[complete[-1]].started_at - policy.LAPSE_TIME
    return min(complete[-policy.LAPSE_RUNS], sum(run.started_at < horizon for run in runs))
