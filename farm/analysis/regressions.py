"""Every change in a track's history, and whether it is still open.

Nothing is remembered between calls: the answer follows from the results and the acceptances.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

import numpy as np

from farm.analysis import policy
from farm.analysis.bisected import Bisected
from farm.analysis.changes import Change, ChangeKind, ChangeState
from farm.analysis.closing import SUBJECT, Closing, accepted, subject
from farm.analysis.detecting import Detection, detections
from farm.analysis.gaps import Gaps, find_gaps
from farm.analysis.history import STATUSES, History, Series
from farm.analysis.naming import is_op, is_owner, is_soc
from farm.analysis.restarts import Restart, Restarts
from farm.analysis.suspects import Suspects, groups
from farm.measures import ERROR, Measure
from farm.registry import unknown
from farm.store import acceptances, baselines
from farm.store.acceptances import Acceptance
from farm.store.layout import Store
from farm.store.reading import check_known
from farm.store.runs import Run, State
from farm.store.tracks import histories


@dataclass(frozen=True)
class TrackChanges:
    changes: list[Change]
    """The newest comes first."""
    restarts: list[Restart]
    """The newest comes first."""
    searched: list[Run]
    damaged: list[Run]
    """These runs were left out of the search, or have lost some of their results."""
    gaps: Gaps

    @property
    def open(self) -> list[Change]:
        return [change for change in self.changes if change.is_open]

    def chosen(
        self,
        store: Store,
        kind: str | None = None,
        op: str | None = None,
        soc: str | None = None,
        owner: str | None = None,
    ) -> list[Change]:
        """Filters the changes by what a user typed. A name that no result has is refused."""
        if kind not in (None, *ChangeKind):
            raise unknown("kind", str(kind), list(ChangeKind))
        if op is not None:
            check_known(store, self.searched, "op", op, is_op, "operator")
        if soc is not None:
            check_known(store, self.searched, "soc", soc, is_soc, "hardware")
        if owner is not None:
            check_known(store, self.searched, "owners", owner, is_owner, "owner")
        return [
            change
            for change in self.changes
            if kind in (None, change.kind)
            and (op is None or is_op(change.op, op))
            and (soc is None or is_soc(change.soc, soc))
            and (owner is None or any(is_owner(each, owner) for each in change.owners))
        ]


def read_changes(store: Store, runs: Sequence[Run]) -> TrackChanges:
    """Searches the runs of one track, which are oldest first."""
    return changes_in(store, read_history(store, runs))


def opened_by(store: Store, run: Run) -> tuple[list[Change], int]:
    """Returns the regressions that would not be open without a run, and the count of the others.

    Their `run_id` may be that of an earlier run, because a slowdown can take some runs to show.
    """
    recorded = [run if each.run_id == run.run_id else each for each in store.runs()]
    runs = [] if run.experiment else histories(recorded).get(run.track, [])
    after = read_changes(store, runs).open if len(runs) > 1 else []
    if all(change.run_id == run.run_id for change in after):
        return after, 0
    without = read_changes(store, [each for each in runs if each is not run])
    before = Counter(map(subject, without.open))
    opened = []
    for change in reversed(after):
        if before[subject(change)] and change.run_id != run.run_id:
            before[subject(change)] -= 1
        else:
            opened.append(change)
    return opened[::-1], len(after) - len(opened)


def read_history(store: Store, runs: Sequence[Run]) -> History:
    """Reads the runs of one track, and the baselines that its pruned runs left behind."""
    if not runs:
        return History(store, [])
    ids, last = {run.run_id for run in runs}, max(run.started_at for run in runs)
    pruned = baselines.read(store, runs[0].track)
    pruned = [run for run in pruned if run.run_id not in ids and run.started_at < last]
    merged = heapq.merge(pruned, searched(store, runs), key=lambda run: run.started_at)
    return History(store, list(merged))


def searched(store: Store, runs: Iterable[Run]) -> list[Run]:
    """Leaves out running sweeps, which have yet to retry and confirm what looks wrong.

    A resumed sweep has ended before, and what it found then still counts.
    """
    return [run for run in runs if run.state is not State.RUNNING or store.was_resumed(run)]


def up_to(store: Store, run: Run) -> list[Run]:
    """Returns the run's track as it was when the run was its latest."""
    place = run.started_at, run.run_id
    runs = [each for each in store.runs() if (each.started_at, each.run_id) < place]
    history = histories([*runs, run]).get(run.track, [])
    return [*history, run] if run.experiment else history


def series_of(change: Change) -> Series:
    return Series(change.case_id, change.soc, change.target_soc, change.provider)


def changes_in(store: Store, history: History) -> TrackChanges:
    """Searches a history that has already been read. It must be of one track."""
    found = list(detections(history))
    starts = [_possible_starts(history, each) for each in found]
    suspects, restarts = Suspects(history), Restarts(history)
    closing = Closing(history, restarts, acceptances.read(store))
    changes, bisected = [], Bisected(store)
    for each, group in zip(found, groups(history.runs, starts), strict=True):
        change = bisected.applied(_change(history, each, group, suspects))
        changes.append(closing.applied(change, each) if change.is_open else change)
    changes.sort(key=lambda change: (change.group, change.op, change.case_name))
    changes.sort(key=lambda change: change.started_at, reverse=True)
    by_run = sorted(restarts.by_run(), key=lambda restart: restart.run.started_at, reverse=True)
    sizes = np.diff(np.searchsorted(history.run_of, range(len(history.runs) + 1))).tolist()
    short = [run for run, n in zip(history.runs, sizes, strict=True) if run.holding(n) is not run]
    damaged = [*history.damaged, *short]
    return TrackChanges(changes, by_run, history.runs, damaged, find_gaps(history))


def accept(store: Store, changes: Sequence[Change], note: str, by: str) -> list[Change]:
    """Closes regressions at the levels that they have now, and returns them closed."""
    records = [
        Acceptance(
            **{name: getattr(change, name) for name in SUBJECT},
            # Later results can move the start of a slowdown back.
            since=change.good_since if _is_noisy(change) else change.started_at,
            until=change.latest_at,
            level=_level_seen(change),
            status=change.latest if isinstance(change.latest, str) else None,
            note=note,
            accepted_at=datetime.now(timezone.utc),
            accepted_by=by,
        )
        for change in changes
    ]
    acceptances.add(store, records)
    return list(map(accepted, changes, records))


def _level_seen(change: Change) -> float | None:
    if change.measure is None:
        return change.error_ratio
    creeping = change.measure.is_error and change.evidence == "creep"
    return float(change.latest if creeping else change.after)


def _is_noisy(change: Change) -> bool:
    return change.measure is not None and change.measure.detector == "noisy"


def _possible_starts(history: History, found: Detection) -> list[int]:
    """Returns the runs in which a change may have started, with the likeliest first."""
    at, margin = found.point.at, found.point.margin
    places = range(max(at - margin, 1), min(at + margin + 1, len(found.rows)))
    return [int(history.run_of[found.rows[p]]) for p in sorted(places, key=lambda p: abs(p - at))]


def _change(history: History, found: Detection, group: str, suspects: Suspects) -> Change:
    measure, point, rows, values = found

    def run_at(place: int) -> Run:
        return history.runs[int(history.run_of[rows[place]])]

    row, run = int(rows[point.at]), run_at(point.at)
    state, closed_at = ChangeState.OPEN, None
    if point.flaky:
        state = ChangeState.FLAKY
    elif not point.worse:
        state = ChangeState.IMPROVEMENT
    elif point.recovered_at is not None:
        state, closed_at = ChangeState.RECOVERED, run_at(point.recovered_at).started_at
    shown: Sequence[float | str]
    if measure is None:
        shown = [STATUSES[int(values[at])].value for at in (point.at - 1, point.at, -1)]
    else:
        figures = measure.as_cost(point.before), measure.as_cost(point.after), values[-1]
        shown = [_rounded(float(value), measure) for value in figures]
    simulated = measure is not None and measure.detector == "exact"
    error = float(history.columns.numbers(ERROR.column)[rows[-1]])
    names = history.names(row)
    return Change(
        ChangeKind.of(measure),
        state,
        names[0].case_name,
        names[0].op,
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
        good_since=run_at(max(point.at - policy.GOOD_POINTS, 0)).started_at,
        latest_at=run_at(-1).started_at,
        error_ratio=error if math.isfinite(error) and not history.passed[rows[-1]] else None,
        closed_at=closed_at,
        owners=tuple(dict.fromkeys(owner for naming in names for owner in naming.owners)),
    )


def _rounded(value: float, measure: Measure) -> float:
    if measure.detector == "noisy":
        return float(f"{value:.6g}")
    is_whole = measure.detector == "exact" and abs(value - round(value)) < 1e-6
    return round(value) if is_whole else value
