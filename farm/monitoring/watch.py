"""Answers about a store, worked out again only when its files have changed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from threading import Lock, Thread
from typing import Generic, TypeVar

from prometheus_client import generate_latest

from farm.analysis.regressions import TrackChanges, read_changes, searched
from farm.errors import describe
from farm.monitoring.metrics import read_metrics
from farm.reporting.dashboard.experiments import ListedExperiment, listings
from farm.reporting.dashboard.pages import PAGES, Query
from farm.reporting.dashboard.past import Past, read_past
from farm.reporting.dashboard.track import NotFound, Track, history_of, main_track, track_names
from farm.store.layout import Store
from farm.store.runs import Run

log = logging.getLogger(__name__)

T = TypeVar("T")

LARGE_HISTORY = 500_000
"""No page waits for the search of a track that has more results than this."""

_KEPT_PAGES = 32


class _Memo(Generic[T]):
    """One value and the stamp it was made under. Callers that arrive together share the work."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._kept: tuple[Hashable, T] | None = None
        self._failed: Hashable = None

    def get(self, stamp: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if self._kept is None or self._kept[0] != stamp:
                self._kept = stamp, make()
            return self._kept[1]

    def at_hand(self, stamp: Hashable, make: Callable[[], T]) -> tuple[Hashable, T] | None:
        """Returns what is kept, and starts to replace it if it is out of date.

        After a failure the caller makes the value itself, and so gets the error.
        """
        kept = self._kept
        if kept and kept[0] == stamp:
            return kept
        if self._failed == stamp:
            return stamp, self.get(stamp, make)
        if not self._lock.locked():
            Thread(target=self._replace, args=(stamp, make), daemon=True).start()
        return kept

    def _replace(self, stamp: Hashable, make: Callable[[], T]) -> None:
        try:
            self.get(stamp, make)
        except Exception as error:
            self._failed = stamp
            log.warning("%s", describe(error))


class Watch:
    """The search of a track's history outlasts live sweeps' results and other tracks' runs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._metrics = _Memo[bytes]()
        self._runs = _Memo[tuple[list[Run], list[ListedExperiment]]]()
        self._changes: dict[str, _Memo[TrackChanges]] = defaultdict(_Memo)
        self._pasts: dict[str, _Memo[Past]] = defaultdict(_Memo)
        self._pages = lru_cache(_KEPT_PAGES)(lambda *address: _Memo[bytes]())

    def metrics(self) -> bytes:
        return self._metrics.get(
            self._store.stamp(), lambda: generate_latest(read_metrics(self._store, self._find))
        )

    def track(self, path: str, query: Query) -> Track:
        """Returns the track that an address names, with the version of that address's page."""
        store = self._store
        runs, experiments = self._listed()
        name, names = query.get("track") or main_track(runs), track_names(runs, experiments)
        if names and name not in names:
            raise NotFound(f"There is no track {name!r}. The tracks are {', '.join(names)}.")
        history = history_of(runs, name)
        stamp, memo = store.stamp(searched(store, history)), self._pasts[name if names else ""]
        if _is_large(history):
            kept = memo.at_hand(stamp, lambda: read_past(store, history))
        else:
            kept = stamp, memo.get(stamp, lambda: read_past(store, history))
        searched_at, past = kept or (None, read_past(store, []))
        # The page of a run, a group or an experiment does not change while another sweep runs.
        shown = [run for run in runs if run.may_be_on(name)]
        records = [each for each in experiments if path == "/runs" or each.id == query.get("id")]
        if path not in ("/", "/runs"):
            shown = [run for run in shown if run.run_id == query.get("run")]
            shown += [run for each in records for run in each.runs]
        saved = [each.stamp for each in records]
        version = f"{hash((stamp, searched_at, store.stamp(shown), *saved, *names)):x}"
        return Track(store, name, runs, history, past, searched_at == stamp, version, experiments)

    def page(self, path: str, track: Track, query: Query) -> bytes:
        memo = self._pages(path, *sorted({**query, "track": track.name}.items()))
        return memo.get(track.version, lambda: PAGES[path](track, query))

    def prepare(self) -> None:
        """Makes the first page of a large main track before anyone asks for it."""
        runs, _ = self._listed()
        history = history_of(runs, main_track(runs))
        if _is_large(history):
            track = self.track("/", {})
            if track.is_searched and searched(self._store, history) == history:
                self.page("/", track, {})

    def _listed(self) -> tuple[list[Run], list[ListedExperiment]]:
        def read() -> tuple[list[Run], list[ListedExperiment]]:
            runs = self._store.every_run()
            return runs, listings(self._store, runs)

        return self._runs.get(self._store.stamp(), read)

    def _find(self, store: Store, runs: Sequence[Run]) -> TrackChanges:
        stamp = store.stamp(searched(store, runs))
        track = runs[-1].track
        if track in self._pasts and _is_large(runs):  # One search serves the pages too.
            return self._pasts[track].get(stamp, lambda: read_past(store, runs)).track_changes
        return self._changes[track].get(stamp, lambda: read_changes(store, runs))


def _is_large(history: Sequence[Run]) -> bool:
    return sum(run.planned for run in history) > LARGE_HISTORY
