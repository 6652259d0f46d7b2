"""What every page knows of its track."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from farm.errors import FarmError
from farm.reporting.dashboard.experiments import ListedExperiment
from farm.reporting.dashboard.past import Past
from farm.store.layout import Store
from farm.store.runs import DEFAULT_TRACK, Run, UnreadableRun
from farm.store.tracks import histories

_MAIN_TRACKS = ("nightly", DEFAULT_TRACK)


class NotFound(FarmError):
    """An address names something that the store does not have."""


@dataclass(frozen=True)
class Track:
    store: Store
    name: str
    every_run: Sequence[Run]
    """Those of the whole store."""
    history: Sequence[Run]
    past: Past
    is_searched: bool = True
    """If not, `past` lacks the latest runs or acceptances, or all of them."""
    version: str | None = None
    """A served page has one, which changes when the page does."""
    every_experiment: Sequence[ListedExperiment] = ()
    """Those of the whole store. A saved file has none."""

    @property
    def names(self) -> list[str]:
        return track_names(self.every_run, self.every_experiment)

    @property
    def experiments(self) -> list[ListedExperiment]:
        return [each for each in self.every_experiment if each.track in (self.name, "")]

    @cached_property
    def runs(self) -> list[Run]:
        """Oldest first. Experiments and unreadable runs are among them."""
        return [run for run in self.every_run if run.may_be_on(self.name)]

    @property
    def unreadable(self) -> list[Run]:
        return [run for run in self.runs if isinstance(run, UnreadableRun)]

    @property
    def last_run(self) -> Run:
        return max(self.history, key=lambda run: run.started_at)

    def run(self, run_id: str) -> Run:
        for run in self.runs:
            if run.run_id == run_id:
                return run
        raise NotFound(f"Track {self.name} has no run {run_id!r}. It may have been pruned.")

    def experiment(self, record_id: str) -> ListedExperiment:
        for each in self.experiments:
            if each.id == record_id:
                return each
        raise NotFound(f"Track {self.name} has no A/B comparison or bisection {record_id!r}.")


def track_names(runs: Sequence[Run], experiments: Sequence[ListedExperiment]) -> list[str]:
    return sorted({*(run.track for run in runs), *(each.track for each in experiments)} - {""})


def history_of(runs: Sequence[Run], track: str) -> list[Run]:
    readable = (run for run in runs if not isinstance(run, UnreadableRun))
    return histories(run for run in readable if run.track == track).get(track, [])


def main_track(runs: Sequence[Run]) -> str:
    """Returns the track of an address that names none: a main one, or the one that ran last."""
    tracks = [run.track for run in runs if not run.experiment] or [run.track for run in runs]
    tracks = [name for name in tracks if name] or [DEFAULT_TRACK]
    return next((name for name in _MAIN_TRACKS if name in tracks), tracks[-1])
