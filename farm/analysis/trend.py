"""Latency, error and pass rate over time, for one case or for many, with their changes marked."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from farm.analysis.changes import Change, ChangeKind, ChangeState
from farm.analysis.columns import Bools, Floats, Ints
from farm.analysis.history import STATUSES, History
from farm.analysis.lines import Lines
from farm.outcome import TESTED, Status
from farm.registry import unknown


@dataclass(frozen=True)
class CasePoint:
    run_id: str
    started_at: datetime
    case_name: str
    op: str
    case_id: str
    soc: str
    target_soc: str
    provider: str
    status: str
    flaky: bool
    latency_us: float | None
    chip: str | None
    timing_method: str | None
    cycles: int | None
    error_ratio: float | None
    changes: tuple[str, ...]
    """Those that start here."""


@dataclass(frozen=True)
class SuitePoint:
    run_id: str
    started_at: datetime
    soc: str
    target_soc: str
    provider: str
    cases: int
    passed: int
    tested: int
    pass_rate: float | None
    """Like a report's, it leaves out what our rules judged."""
    latency_us: float | None
    """The geometric mean, which also moves when cases come and go."""
    latency_index: float | None
    """The geometric mean of each case's latency over its own first."""
    cycles_index: float | None
    error_ratio: float | None
    """The worst."""
    worse: int
    better: int
    """How many changes start here."""


class Trends:
    def __init__(self, history: History, changes: Iterable[Change]) -> None:
        self._history = history
        self._changes = defaultdict(list)
        for change in changes:
            self._changes[change.case_id].append(change)

    def find(self, case: str, op: str | None = None) -> list[str]:
        """The ids of the cases with this name, id, or beginning of an id."""
        known = [
            (self._history.series(row).case_id, naming.case_name)
            for row in self._series_rows.tolist()
            for naming in self._history.names(row)
            if op is None or is_op(naming.op, op)
        ]
        found = [id_ for id_, name in known if case in (id_, name)] or [
            id_
            for id_, name in known
            if name.lower() == case.lower() or (len(case) >= 6 and id_.startswith(case))
        ]
        if not found:
            raise unknown("case", case, sorted({name for _, name in known}))
        return list(dict.fromkeys(found))

    def of_case(self, case_id: str) -> list[CasePoint]:
        """Oldest first within each of its series."""
        return [point for line in self._lines_of[case_id] for point in self._points(line)]

    def _points(self, line: int) -> Iterable[CasePoint]:
        history, span = self._history, self._history.status.span(line)
        rows = history.status.rows[span].tolist()
        series, naming = history.series(rows[0]), history.names(rows[0])[0]
        latencies, cycles, errors = (self._by_run(of, rows[0]) for of in self._measures)
        marks = defaultdict(list)
        for change in self._changes[series.case_id]:
            if (change.soc, change.target_soc, change.provider) == series[1:]:
                marks[change.run_id].append(_mark(change))
        for row, rank in zip(rows, history.status.values[span].tolist(), strict=True):
            index = int(history.run_of[row])
            run = history.runs[index]
            latency, timed_row = latencies.get(index, (None, row))
            yield CasePoint(
                run.run_id,
                run.started_at,
                *naming,
                *series,
                status=STATUSES[int(rank)].value,
                flaky=bool(history.flaky[row]),
                latency_us=latency,
                chip=history.columns.text("chip", timed_row),
                timing_method=history.columns.text("timing_method", timed_row),
                cycles=round(cycles[index][0]) if index in cycles else None,
                error_ratio=errors[index][0] if index in errors else None,
                changes=tuple(marks[run.run_id]),
            )

    def _by_run(self, measure: tuple[Lines, Ints], row: int) -> dict[int, tuple[float, int]]:
        lines, series_of_line = measure
        points = {}
        for line in np.flatnonzero(series_of_line == self._history.series_of[row]):
            span = lines.span(line)
            pairs = zip(lines.values[span].tolist(), lines.rows[span].tolist(), strict=True)
            points.update(zip(lines.runs[span].tolist(), pairs, strict=True))
        return points

    def of_suite(self, op: str | None = None) -> list[SuitePoint]:
        """One point for each run, SoC and provider, oldest first."""
        history, status = self._history, self._history.status
        setups = history.columns.combined("soc", "target_soc", "provider")
        width = int(setups.max(initial=0)) + 1
        size, chosen = width * len(history.runs), self._rows_of(op)

        def total(lines: Lines, weights: Floats | Bools | None = None) -> Floats:
            slots = lines.runs * width + setups[lines.rows]
            return np.bincount(
                slots, chosen[lines.rows] * (1.0 if weights is None else weights), size
            )

        def geomean(lines: Lines, values: Floats) -> list[float | None]:
            pairs = zip(total(lines, np.log(values)), total(lines), strict=True)
            return [float(np.exp(logs / count)) if count else None for logs, count in pairs]

        def index(lines: Lines) -> list[float | None]:
            first = np.repeat(lines.values[lines.offsets[:-1]], np.diff(lines.offsets))
            return geomean(lines, lines.values / first)

        by_provider = history.columns.mapped("judged_by", {"rules": 1})[status.rows] == 0
        tested = total(
            status, by_provider & np.isin(status.values, list(map(STATUSES.index, TESTED)))
        )
        passed = total(status, by_provider & (status.values == STATUSES.index(Status.PASSED)))
        cases, latency = total(status), geomean(history.latency, history.latency.values)
        latency_index, cycles_index = index(history.latency), index(history.cycles)
        worst, kept = np.full(size, np.nan), chosen[history.error.rows]
        slots = history.error.runs * width + setups[history.error.rows]
        np.fmax.at(worst, slots[kept], history.error.values[kept])
        example = np.zeros(width, np.int64)
        example[setups[self._series_rows]] = self._series_rows
        moves = Counter(
            (c.run_id, c.soc, c.target_soc, c.provider, c.state is ChangeState.IMPROVEMENT)
            for changes in self._changes.values()
            for c in changes
            if op is None or is_op(c.op, op)
        )
        points = []
        for slot in np.flatnonzero(cases).tolist():
            run, setup = history.runs[slot // width], history.series(example[slot % width])[1:]
            points.append(
                SuitePoint(
                    run.run_id,
                    run.started_at,
                    *setup,
                    cases=int(cases[slot]),
                    passed=int(passed[slot]),
                    tested=int(tested[slot]),
                    pass_rate=float(passed[slot] / tested[slot]) if tested[slot] else None,
                    latency_us=latency[slot],
                    latency_index=latency_index[slot],
                    cycles_index=cycles_index[slot],
                    error_ratio=None if np.isnan(worst[slot]) else float(worst[slot]),
                    worse=moves[(run.run_id, *setup, False)],
                    better=moves[(run.run_id, *setup, True)],
                )
            )
        return points

    def _rows_of(self, op: str | None) -> Bools:
        history = self._history
        if op is None:
            return np.ones(len(history.run_of), bool)
        ops = [history.names(row)[0].op for row in self._series_rows.tolist()]
        wanted = self._series_rows[[is_op(each, op) for each in ops]]
        if not len(wanted):
            raise unknown("operator", op, sorted(set(ops)))
        return np.isin(history.series_of, history.series_of[wanted])

    @cached_property
    def _series_rows(self) -> Ints:
        """One row of each series, in the order of the status lines."""
        return self._history.status.rows[self._history.status.last_points]

    @cached_property
    def _lines_of(self) -> dict[str | None, list[int]]:
        lines = defaultdict(list)
        for line, case_id in enumerate(self._history.columns.texts("case_id", self._series_rows)):
            lines[case_id].append(line)
        return lines

    @cached_property
    def _measures(self) -> list[tuple[Lines, Ints]]:
        history = self._history
        measures = history.latency, history.cycles, history.error
        return [(lines, history.series_of[lines.rows[lines.last_points]]) for lines in measures]


def is_op(op: str, typed: str) -> bool:
    """Users may leave out `Operation`, and ignore case."""
    return op.lower().removesuffix("operation") == typed.lower().removesuffix("operation")


def _mark(change: Change) -> str:
    if change.state is ChangeState.FLAKY:
        return f"{change.kind} flaky"
    if change.kind is ChangeKind.LATENCY:
        size = float(change.after) / float(change.before) - 1
        return f"{'cycles' if change.unit == 'cycles' else 'latency'} {size:+.1%}"
    if change.kind is ChangeKind.PRECISION:
        return f"error {change.before:.3g} -> {change.after:.3g}"
    return f"{change.before} -> {change.after}"
