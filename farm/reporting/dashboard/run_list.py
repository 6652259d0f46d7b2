"""The list of a track's runs."""

from collections.abc import Hashable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from farm.analysis.report import Report, Verdict
from farm.outcome import Status
from farm.reporting.dashboard.cases import FAILING
from farm.reporting.dashboard.experiments import ListedExperiment, experiment_of
from farm.reporting.dashboard.track import NotFound, Track
from farm.reporting.wording import place
from farm.store.layout import Store
from farm.store.reading import DamagedRun
from farm.store.runs import Run

_PAGE_RUNS = 25


class Counts(NamedTuple):
    verdict: Verdict
    places: list[str]
    passed: int
    failing: int


class RunListEntry(NamedTuple):
    """A run, or an experiment in the place of the runs that hold its rounds."""

    started_at: datetime
    id: str
    run: Run | None = None
    counts: Counts | None = None
    """A damaged run has none."""
    experiment: ListedExperiment | None = None


class Listed(NamedTuple):
    entries: list[RunListEntry]
    """The newest comes first."""
    older: int


def page_of(track: Track, before: str | None) -> Listed:
    """A page is named by the entry that follows it, so new runs do not move it."""
    entries = [RunListEntry(r.started_at, r.run_id, r) for r in track.runs if not experiment_of(r)]
    entries += [
        RunListEntry(each.started_at, each.id, experiment=each) for each in track.experiments
    ]
    entries.sort(key=lambda entry: (entry.started_at, entry.id), reverse=True)
    if before:
        ids = [entry.id for entry in entries]
        if before not in ids:
            raise NotFound(f"Track {track.name} has no run {before!r}. It may have been pruned.")
        entries = entries[ids.index(before) + 1 :]
    store = track.store
    shown = [
        each._replace(counts=_counts(store, each.id, store.stamp([each.run]))) if each.run else each
        for each in entries[:_PAGE_RUNS]
    ]
    return Listed(shown, len(entries) - len(shown))


@lru_cache(maxsize=4096)
def _counts(store: Store, run_id: str, stamp: Hashable) -> Counts | None:
    try:
        report = Report(store, store.folder(run_id).read(), brief=True)
    except (DamagedRun, OSError, ValueError):
        return None
    places = sorted({place(rate) for rate in report.pass_rates["soc"]})
    failing = sum(report.counts[status] for status in FAILING)
    return Counts(report.verdict, places, report.counts[Status.PASSED], failing)
