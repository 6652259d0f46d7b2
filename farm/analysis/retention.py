"""Which runs are old enough to go, and which of their results the history still needs."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from farm.analysis import policy
from farm.analysis.changes import Change
from farm.analysis.closing import lapsed_before
from farm.analysis.columns import Ints
from farm.analysis.history import History, Series
from farm.analysis.lines import Lines
from farm.analysis.regressions import changes_in, read_history, series_of
from farm.measures import MEASURES
from farm.store import acceptances, baselines
from farm.store.acceptances import Acceptance
from farm.store.baselines import PrunedRun
from farm.store.layout import Store
from farm.store.runs import Run, State


@dataclass(frozen=True)
class Retention:
    """What pruning does to one track."""

    going: list[Run]
    spared: int
    """The number of old runs that stay, because they show an open regression."""
    baselines: list[tuple[Run, list[int]]]
    """The runs that leave results behind, or now leave fewer, with the positions of those."""
    outdated: list[Run]
    """The runs that were pruned earlier, and whose results no case needs any more."""

    def save_baselines(self, store: Store) -> None:
        for run, positions in self.baselines:
            baselines.keep(store, run, positions)
        baselines.forget(store, self.outdated)


def old_runs(runs: Sequence[Run], before: datetime, keep: int) -> list[Run]:
    """Returns the runs of one track that started `before`, except for its last `keep` runs."""
    ended = [run for run in runs if run.state is not State.RUNNING]
    old = ended[: max(len(ended) - keep, 0)]
    return [run for run in old if run.started_at < before]


def retention(store: Store, runs: Sequence[Run], old: Sequence[Run]) -> Retention:
    """Plans the pruning of the `old` ones among a track's `runs`."""
    history = read_history(store, runs)
    changes = changes_in(store, history).changes
    needed_from = min((change.good_since for change in changes if change.is_open), default=None)
    going = [run for run in old if needed_from is None or run.started_at < needed_from]
    going_ids = {run.run_id for run in going}
    gone = {
        place
        for place, run in enumerate(history.runs)
        if run.run_id in going_ids or isinstance(run, PrunedRun)
    }
    given = [each for each in acceptances.read(store) if each.track == runs[0].track]
    rows = _Baselines(history, gone).rows(changes, given)
    firsts = np.searchsorted(history.run_of, range(len(history.runs) + 1))
    kept, outdated = [], []
    for place in sorted(gone):
        run, (begin, end) = history.runs[place], firsts[place : place + 2]
        positions = rows[slice(*np.searchsorted(rows, [begin, end]))] - begin
        is_new = not isinstance(run, PrunedRun)
        if len(positions) and (is_new or len(positions) < end - begin):
            kept.append((run, positions.tolist()))
        elif not (is_new or len(positions)):
            outdated.append(run)
    return Retention(going, len(old) - len(going), kept, outdated)


class _Baselines:
    """Chooses, among the results of the runs that are gone, those that later ones are held to."""

    def __init__(self, history: History, gone: Collection[int]) -> None:
        self._history = history
        self._is_gone = np.isin(np.arange(len(history.runs)), list(gone))
        self._times = np.array([run.started_at.timestamp() for run in history.runs])

    def rows(self, changes: Sequence[Change], given: Sequence[Acceptance]) -> Ints:
        starts, accepted = defaultdict(list), defaultdict(list)
        shown_from: dict[tuple[str | None, Series], float] = {}
        for change in changes:
            key = change.unit, series_of(change)
            if change.is_open:
                shown_from[key] = min(shown_from.get(key, np.inf), change.good_since.timestamp())
            else:
                starts[key].append(change.started_at.timestamp())
        for each in given:
            series = Series(each.case_id, each.soc, each.target_soc, each.provider)
            accepted[each.unit, series].append(each.until.timestamp())
        chosen = [np.empty(0, np.int64), *self._of_verdicts()]
        for measure in MEASURES.values():
            wanted = policy.BASELINE_POINTS[measure.detector]
            for rows, _ in self._lines(self._history.judged(measure)):
                key = measure.unit, self._history.series(int(rows[0]))
                times = self._times[self._history.run_of[rows]]
                # The level to keep began with the last closed change, or with an acceptance.
                changed = max((time for time in starts[key] if time <= times[-1]), default=0)
                first, seen = np.searchsorted(times, [changed, max(accepted[key], default=0)])
                first = max(first, min(seen, len(rows) - wanted))
                chosen += [rows[first : first + wanted], rows[times >= shown_from.get(key, np.inf)]]
        return np.unique(np.concatenate(chosen))

    def _of_verdicts(self) -> Iterator[Ints]:
        """Yields each case's last pass and what followed it, unless a run that stays has one."""
        passed = self._history.passed
        for rows, staying in self._lines(self._history.verdicts):
            passes = np.flatnonzero(passed[rows])
            if len(passes) and not passed[staying[:1]].any():
                yield np.append(rows[passes[-1] : passes[-1] + 2], rows[-1])

    def _lines(self, lines: Lines) -> Iterator[tuple[Ints, Ints]]:
        """Yields the rows that are gone and those that stay, of each line that has not lapsed."""
        alive = lines.runs[lines.last_points] >= lapsed_before(self._history.runs)
        for line in np.flatnonzero(alive).tolist():
            rows, gone = lines.rows[lines.span(line)], self._is_gone[lines.runs[lines.span(line)]]
            if gone.any():
                yield rows[gone], rows[~gone]
