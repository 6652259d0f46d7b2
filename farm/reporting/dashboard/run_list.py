"""The list of a track's runs."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from farm.analysis.report import Report, Verdict
from farm.outcome import Status
from farm.reporting.dashboard.cases import FAILING
from farm.reporting.dashboard.track import Track
from farm.reporting.wording import place
from farm.store.layout import Store
from farm.store.reading import DamagedRun
from farm.store.run_names import EXPERIMENT_LABEL
from farm.store.runs import Run

_PAGE_RUNS = 25


class Counts(NamedTuple):
    verdict: Verdict
    places: list[str]
    passed: int
    failing: int


class Listed(NamedTuple):
    runs: list[tuple[Run, Counts | None]]
    """The newest comes first. A damaged run has no counts."""
    older: int


def page_of(track: Track, before: str | None) -> Listed:
    """A page is named by the run that follows it, so new runs do not move it."""
    runs = track.runs[: track.runs.index(track.run(before))] if before else track.runs
    runs = [run for run in runs if EXPERIMENT_LABEL not in run.labels][::-1]
    store = track.store
    shown = [(run, _counts(store, run.run_id, store.stamp([run]))) for run in runs[:_PAGE_RUNS]]
    return Listed(shown, len(runs) - len(shown))


@lru_cache(maxsize=4096)
def _counts(store: Store, run_id: str, stamp: Hashable) -> Counts | None:
    try:
        report = Report(store, store.folder(run_id).read(), brief=True)
    except (DamagedRun, OSError, ValueError):
        return None
    places = sorted({place(rate) for rate in report.pass_rates["soc"]})
    failing = sum(report.counts[status] for status in FAILING)
    return Counts(report.verdict, places, report.counts[Status.PASSED], failing)
