"""Answers about a store, worked out again only when its files have changed."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Generic, TypeVar

from prometheus_client import generate_latest

from farm.analysis.regressions import searched
from farm.monitoring import dashboard
from farm.monitoring.dashboard.past import read_past
from farm.monitoring.findings import find
from farm.monitoring.metrics import read_metrics
from farm.store.layout import RunFolder, Store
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
        folders = [store.folder(run.run_id) for run in searched(store, runs)]
        stamp = _files(store.root), *map(_run_stamp, folders)
        return self._by_track[runs[-1].track].get(stamp, lambda: self._search(store, runs))


class Watch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._metrics = _Memo[bytes]()
        self._page = _Memo[bytes]()
        self._find = _Search(find)
        self._read_past = _Search(read_past)

    def metrics(self) -> bytes:
        return self._metrics.get(
            self._stamp(), lambda: generate_latest(read_metrics(self._store, self._find))
        )

    def page(self, track: str | None) -> bytes:
        return self._page.get(
            (track, self._stamp()),
            lambda: dashboard.of_track(self._store, track, self._read_past),
        )

    def _stamp(self) -> Hashable:
        folders = [RunFolder(path) for path in self._store.root.glob("runs/*")]
        return _files(self._store.root), frozenset(map(_run_stamp, folders))


def _run_stamp(folder: RunFolder) -> Hashable:
    # A driver that is killed changes no file. It only lets go of its lock.
    files = _files(folder.path)
    return folder.path.name, files, bool(files) and folder.has_driver()


def _files(folder: Path) -> frozenset[tuple[str, int, int, int]]:
    found = set()
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.is_file():
                    stat = entry.stat()
                    found.add((entry.name, stat.st_ino, stat.st_size, stat.st_ctime_ns))
    return frozenset(found)
