"""Latency, error and pass rate over time, for one case or for many, with their changes marked."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from farm.analysis.changes import Change, ChangeState
from farm.analysis.columns import Floats, Ints
from farm.analysis.history import STATUSES, History, ranks
from farm.analysis.lines import Lines
from farm.analysis.naming import case_ids, is_op
from farm.analysis.restarts import Restarts, basis_difference
from farm.measures import LATENCY, MEASURES, Measure
from farm.outcome import COUNTED_APART, TESTED, Status
from farm.registry import unknown
from farm.store.baselines import PrunedRun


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
    figures: dict[str, float | None]
    """The value of each measure, by its column."""
    chip: str | None
    timing_method: str | None
    changes: tuple[str, ...]
    """The changes that start here."""
    restarts: tuple[str, ...]
    """Why a value of this run cannot be compared with the one before it, if it cannot."""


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
    """As in a report, the rows that our own rules judged are left out."""
    figures: dict[str, float | None]
    """The worst error, and for each other measure an index: the geometric mean of each case's
    value over its own first. `latency_us` is a plain geometric mean."""
    worse: int
    better: int
    """`worse` and `better` count the changes that start here."""
    restarts: int
    """The number of measures of cases that start afresh here."""


def flattened(point: CasePoint | SuitePoint) -> dict[str, Any]:
    """Returns a point as a record, in which each of its figures is a field."""
    record: dict[str, Any] = {}
    for name, value in vars(point).items():
        record |= value if name == "figures" else {name: value}
    return record


class Trends:
    def __init__(self, history: History, changes: Iterable[Change]) -> None:
        self._history = history
        self._changes = defaultdict(list)
        for change in changes:
            self._changes[change.case_id].append(change)

    def find(self, case: str, op: str | None = None) -> list[str]:
        """Returns the ids of the cases with this name, id, or beginning of an id."""
        known = [
            (self._history.series(row).case_id, naming.case_name)
            for row in self._series_rows.tolist()
            for naming in self._history.names(row)
            if op is None or is_op(naming.op, op)
        ]
        found = case_ids(case, known)
        if not found:
            raise unknown("case", case, sorted({name for _, name in known}))
        return found

    def of_case(self, case_id: str) -> list[CasePoint]:
        """Returns the points of a case, oldest first within each of its series."""
        return [point for line in self._lines_of[case_id] for point in self._points(line)]

    def _points(self, line: int) -> Iterable[CasePoint]:
        history, span = self._history, self._history.status.span(line)
        rows = history.status.rows[span].tolist()
        series, naming = history.series(rows[0]), history.names(rows[0])[0]
        by_run = {measure: self._by_run(of, rows[0]) for measure, of in self._measures.items()}
        marks = defaultdict(list)
        for change in self._changes[series.case_id]:
            if (change.soc, change.target_soc, change.provider) == series[1:]:
                marks[change.run_id].append(
                    "flaky" if change.state is ChangeState.FLAKY else str(change)
                )
        restarts = defaultdict(list)
        for measure, of in by_run.items():
            for (_, (_, old)), (index, (_, new)) in pairwise(sorted(of.items())):
                if difference := basis_difference(history, measure, old, new):
                    restarts[index].append(difference)
        for row, rank in zip(rows, history.status.values[span].tolist(), strict=True):
            index = int(history.run_of[row])
            run = history.runs[index]
            if isinstance(run, PrunedRun):
                continue
            _, timed_row = by_run[LATENCY].get(index, (None, row))
            yield CasePoint(
                run.run_id,
                run.started_at,
                naming.case_name,
                naming.op,
                *series,
                status=STATUSES[int(rank)].value,
                flaky=bool(history.flaky[row]),
                figures={
                    measure.column: _plain(measure, of[index][0]) if index in of else None
                    for measure, of in by_run.items()
                },
                chip=history.columns.text("chip", timed_row),
                timing_method=history.columns.text("timing_method", timed_row),
                changes=tuple(marks[run.run_id]),
                restarts=tuple(restarts[index]),
            )

    def _by_run(self, measure: tuple[Lines, Ints], row: int) -> dict[int, tuple[float, int]]:
        lines, series_of_line = measure
        points: dict[int, tuple[float, int]] = {}
        for line in np.flatnonzero(series_of_line == self._history.series_of[row]).tolist():
            span = lines.span(line)
            pairs = zip(lines.values[span].tolist(), lines.rows[span].tolist(), strict=True)
            points.update(zip(lines.runs[span].tolist(), pairs, strict=True))
        return points

    def of_suite(self, op: str | None = None) -> list[SuitePoint]:
        """Returns one point for each run, SoC and provider, oldest first."""
        if op is None:
            everything = np.zeros(len(self._series_rows), np.int64)
            return self._summed(everything, lambda _: 0)[0]
        found = [points for name, points in self.by_operator().items() if is_op(name, op)]
        if not found:
            raise unknown("operator", op, sorted(set(self._ops)))
        return [point for points in found for point in points]

    def by_operator(self) -> dict[str, list[SuitePoint]]:
        parts = {op: part for part, op in enumerate(sorted(set(self._ops)))}
        of_series = np.array([parts[op] for op in self._ops], np.int64)
        points = self._summed(of_series, lambda change: parts[change.op])
        return {op: points[part] for op, part in parts.items()}

    def _summed(
        self, part_of_series: Ints, part_of: Callable[[Change], int]
    ) -> dict[int, list[SuitePoint]]:
        """Returns the points of each part of the suite."""
        history = self._history
        setups = (history.series(row)[1:] for row in self._series_rows.tolist())
        keys = list(zip(part_of_series.tolist(), setups, strict=True))
        groups = sorted(set(keys))
        places = {key: place for place, key in enumerate(groups)}
        group_of = np.zeros(history.series_of.max(initial=0) + 1, np.int64)
        group_of[history.series_of[self._series_rows]] = [places[key] for key in keys]
        sums = _sums(history, group_of, len(groups))
        moves = Counter(
            (
                c.run_id,
                part_of(c),
                (c.soc, c.target_soc, c.provider),
                c.state is ChangeState.IMPROVEMENT,
            )
            for changes in self._changes.values()
            for c in changes
        )
        points = defaultdict(list)
        for slot in np.flatnonzero(sums["cases"]).tolist():
            run, (part, setup) = history.runs[slot // len(groups)], groups[slot % len(groups)]
            if isinstance(run, PrunedRun):
                continue
            figures: dict[str, Any] = {
                name: None if np.isnan(of[slot]) else of[slot].item() for name, of in sums.items()
            }
            counts = (figures.pop(name) for name in ("cases", "passed", "tested", "pass_rate"))
            cases, passed, tested, rate = counts
            restarts = int(figures.pop("restarts"))
            worse, better = (moves[run.run_id, part, setup, good] for good in (False, True))
            points[part].append(
                SuitePoint(
                    run.run_id,
                    run.started_at,
                    *setup,
                    cases,
                    passed,
                    tested,
                    rate,
                    figures,
                    worse,
                    better,
                    restarts,
                )
            )
        return points

    @cached_property
    def _ops(self) -> list[str]:
        """The operator of each series."""
        return [self._history.names(row)[0].op for row in self._series_rows.tolist()]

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
    def _measures(self) -> dict[Measure, tuple[Lines, Ints]]:
        """The lines of each measure, and the series of each line."""
        history = self._history
        return {
            measure: (lines, history.series_of[lines.rows[lines.last_points]])
            for measure in MEASURES.values()
            for lines in [history.of(measure)]
        }


def _plain(measure: Measure, value: float) -> float:
    return int(value) if measure.detector == "exact" and value.is_integer() else value


def _sums(history: History, group_of: Ints, groups: int) -> dict[str, np.ndarray]:
    """Returns a SuitePoint's figures for each run and group of series, with NaN for no value."""
    size = groups * len(history.runs)

    def slots(lines: Lines) -> Ints:
        return lines.runs * groups + group_of[history.series_of[lines.rows]]

    def geomean(lines: Lines, values: Floats) -> Floats:
        at = slots(lines)
        return np.exp(np.bincount(at, np.log(values), size) / np.bincount(at, minlength=size))

    def index(lines: Lines) -> Floats:
        first = np.repeat(lines.values[lines.offsets[:-1]], np.diff(lines.offsets))
        return geomean(lines, lines.values / first)

    def worst(lines: Lines) -> Floats:
        errors = np.full(size, np.nan)
        np.fmax.at(errors, slots(lines), lines.values)
        return errors

    status = history.status
    judged = history.columns.mapped("judged_by", dict.fromkeys(COUNTED_APART, 1))[status.rows] == 0
    passed, tested = (
        np.bincount(slots(status)[judged & np.isin(status.values, ranks(of))], minlength=size)
        for of in ([Status.PASSED], TESTED)
    )
    restarts = Restarts(history).rows()
    restarted = history.run_of[restarts] * groups + group_of[history.series_of[restarts]]
    with np.errstate(invalid="ignore"):
        return {
            "restarts": np.bincount(restarted, minlength=size),
            "cases": np.bincount(slots(status), minlength=size),
            "passed": passed,
            "tested": tested,
            "pass_rate": passed / tested,
            "latency_us": geomean(history.of(LATENCY), history.of(LATENCY).values),
            **{
                measure.summary_column: (worst if measure.is_error else index)(history.of(measure))
                for measure in MEASURES.values()
            },
        }
