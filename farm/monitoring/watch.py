"""Answers about a store, worked out again only when its files have changed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Generic, TypeVar

from prometheus_client import generate_latest

from farm.analysis.regressions import read_changes, searched
from farm.monitoring.metrics import read_metrics
from farm.reporting import dashboard
from farm.reporting.dashboard.past import read_past
from farm.store.layout import Store
from farm.store.runs import Run

T = TypeVar("T")


class _Memo(Generic[T]):
    """One value and the stamp it was made under. Callers that arrive together share the work."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._kept: tuple[Hashable, T] | None = None

    def get(self, stamp: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if self._kept is None or self._kept[0] != stamp:
                self._kept = stamp, make()
            return self._kept[1]


class _Search(Generic[T]):
    """A search of a track's history, which outlasts live sweeps' results and other tracks' runs."""

    def __init__(self, search: Callable[[Store, Sequence[Run]], T]) -> None:
        self._search = search
        self._by_track: dict[str, _Memo[T]] = defaultdict(_Memo)

    def __call__(self, store: Store, runs: Sequence[Run]) -> T:
        stamp = store.stamp(searched(store, runs))
        return self._by_track[runs[-1].track].get(stamp, lambda: self._search(store, runs))


class Watch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._metrics = _Memo[bytes]()
        self._page = _Memo[bytes]()
        self._find = _Search(read_changes)
        self._read_past = _Search(read_past)

    def metrics(self) -> bytes:
        return self._metrics.get(
            self._store.stamp(), lambda: generate_latest(read_metrics(self._store, self._find))
        )

    def page(self, track: str | None) -> bytes:
        return self._page.get(
            (track, self._store.stamp()),
            lambda: dashboard.of_track(self._store, track, self._read_past),
        )
