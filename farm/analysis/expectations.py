"""What recent runs lead a sweep to expect of each case."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from farm.analysis.columns import Ints
from farm.analysis.detectors.slowdown_limit import RECENT, slowdown_limit
from farm.analysis.history import History, Series
from farm.analysis.timings import timings_of
from farm.measures import LATENCY
from farm.outcome import Status
from farm.store.layout import Store
from farm.store.runs import Run
from farm.store.schema import Record

_MOST_RUNS = 3 * RECENT
"""This is more than one series needs, because a track's runs may be of several jobs."""
_MOST_RESULTS = 700_000
"""Bounds the driver's memory and the wait before a sweep."""

_LIKE = (*Series._fields, *LATENCY.basis)
TIMING_COLUMNS = (*_LIKE, "status", "latency_us", "disturbed", "device_id")
"""The columns of a result that it takes to decide whether, and where, to measure it again."""


@dataclass(frozen=True)
class Expectations:
    _durations: dict[tuple[str, str], float] = field(default_factory=dict)
    _devices: dict[tuple[str, str], str | None] = field(default_factory=dict)
    _limits: dict[tuple[str | None, ...], float] = field(default_factory=dict)

    @classmethod
    def load(cls, store: Store, recent: Sequence[Run]) -> Expectations:
        history = History(store, recent, extra=["duration_s"])
        columns, expectations = history.columns, cls()

        def keys(rows: Ints, *names: str) -> list[tuple[Any, ...]]:
            return list(zip(*(columns.texts(name, rows) for name in names), strict=True))

        seconds = columns.numbers("duration_s")
        durations = history.lines(seconds, seconds > 0)
        last = durations.last_points[np.argsort(durations.runs[durations.last_points])]
        cases = keys(durations.rows[last], "case_id", "target_soc")
        expectations._durations.update(zip(cases, durations.values[last].tolist(), strict=True))

        lines = history.of(LATENCY)
        rows = lines.rows[lines.last_points]
        latencies, offsets, noise, *_ = timings_of(history)
        limits = slowdown_limit(np.log(latencies), offsets[:-1], offsets[1:], noise).limit
        expectations._limits.update(zip(keys(rows, *_LIKE), limits.tolist(), strict=True))
        rows = np.sort(rows)
        cases = keys(rows, "case_id", "target_soc")
        expectations._devices.update(zip(cases, columns.texts("device_id", rows), strict=True))
        return expectations

    def duration_s(self, case_id: str, target_soc: str) -> float | None:
        return self._durations.get((case_id, target_soc))

    def last_device(self, case_id: str, target_soc: str) -> str | None:
        """Returns the id of the device that last timed it."""
        return self._devices.get((case_id, target_soc))

    def looks_slower(self, record: Record) -> bool:
        """Says whether a fresh result is slow enough, for its own series, to be measured again."""
        limit = self._limits.get(tuple(record.get(name) for name in _LIKE))
        latency = record.get("latency_us")
        if limit is None or not latency or record["status"] != Status.PASSED:
            return False
        return not record.get("disturbed") and math.log(latency) > limit


def recent_runs(store: Store, track: str, provider: str, before: Run) -> list[Run]:
    """Returns the last runs of one provider, oldest first."""
    recent: list[Run] = []
    results = 0
    for run in reversed(store.runs(track)):
        earlier = run.started_at <= before.started_at and run.run_id != before.run_id
        if earlier and run.provider == provider:
            results += run.planned
            if len(recent) == _MOST_RUNS or (recent and results > _MOST_RESULTS):
                break
            recent.append(run)
    return recent[::-1]
