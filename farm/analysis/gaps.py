"""Cases that cannot regress, because their history has nothing good to compare with."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.history import History, Series, ranks
from farm.analysis.latest import HORIZON
from farm.measures import LATENCY
from farm.outcome import NOT_RUN, Status

UNMEASURED_RUNS = 3

[_PASSED] = ranks([Status.PASSED])


@dataclass(frozen=True)
class Gaps:
    never_passed: frozenset[Series]
    """These ran, and passed in no run. A job may list some as known failures."""
    unmeasured: dict[Series, str]
    """The name of each perf case whose last `UNMEASURED_RUNS` timings or more were disturbed."""


def find_gaps(history: History) -> Gaps:
    if not len(history.run_of):
        return Gaps(frozenset(), {})
    return Gaps(_never_passed(history), _unmeasured(history))


def never_passed(latest: pa.Table, gaps: Gaps) -> dict[Series, str]:
    """Returns the operator of each of these cases whose latest result is no known failure."""
    failing = ~pc.field("status").isin([status.value for status in (Status.PASSED, *NOT_RUN)])
    return _among(latest.filter(failing & pc.field("known_failure").is_null()), gaps.never_passed)


def unmeasured(latest: pa.Table, gaps: Gaps) -> dict[Series, str]:
    """Returns the operator of each of these cases that is still among the latest results."""
    return _among(latest, gaps.unmeasured)


def _among(results: pa.Table, wanted: Collection[Series]) -> dict[Series, str]:
    ids = pa.array([series.case_id for series in wanted], pa.string())
    rows = results.filter(pc.field("case_id").isin(ids)).select([*Series._fields, "op"])
    ops = {Series(*(r[name] or "" for name in Series._fields)): r["op"] for r in rows.to_pylist()}
    return {series: op for series, op in ops.items() if series in wanted}


def _never_passed(history: History) -> frozenset[Series]:
    lines = history.status
    passes = np.logical_or.reduceat(lines.values == _PASSED, lines.offsets[:-1])
    last = lines.last_points[~passes]
    last = last[~np.isin(lines.values[last], ranks(NOT_RUN))]
    return frozenset(map(history.series, lines.rows[last].tolist()))


def _unmeasured(history: History) -> dict[Series, str]:
    timed = history.passed & (history.columns.numbers(LATENCY.column) > 0)
    usable = history.of(LATENCY)
    if np.count_nonzero(timed) == len(usable.rows):
        return {}
    last_usable = np.full(int(history.series_of.max()) + 1, -1)
    ends = usable.last_points
    np.maximum.at(last_usable, history.series_of[usable.rows[ends]], usable.runs[ends])
    since = timed & (history.run_of > last_usable[history.series_of])
    lines = history.lines(np.zeros(len(since)), since)
    rows = lines.rows[lines.last_points[np.diff(lines.offsets) >= UNMEASURED_RUNS]].tolist()
    horizon = max(run.started_at for run in history.runs) - HORIZON
    return {
        history.series(row): history.names(row)[0].case_name
        for row in rows
        if history.runs[history.run_of[row]].started_at >= horizon
    }
