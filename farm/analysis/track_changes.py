"""The changes in a track's history, as the alerts, the dashboard and the summaries take them."""

from collections.abc import Sequence
from dataclasses import dataclass

from farm.analysis.changes import Change
from farm.analysis.history import History, Series
from farm.analysis.regressions import find_changes, searched
from farm.store import acceptances
from farm.store.layout import Store
from farm.store.runs import Run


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
