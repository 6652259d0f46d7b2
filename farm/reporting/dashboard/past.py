"""What the dashboard keeps of a track's history, which is far smaller than the history."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow.compute as pc

from farm.analysis.bisected import Bisected
from farm.analysis.changes import Change
from farm.analysis.history import History, Series
from farm.analysis.regressions import TrackChanges, changes_in, read_history, series_of
from farm.analysis.trend import Trends
from farm.measures import MEASURES
from farm.reporting.dashboard import charts
from farm.store.baselines import PrunedRun, home
from farm.store.layout import Store
from farm.store.reading import read_each, read_results
from farm.store.runs import Run
from farm.store.schema import Record


class Line(NamedTuple):
    unit: str | None
    """The unit that a change names. A line of statuses has none."""
    basis: str
    """What its points have in common, without which they could not be compared."""
    runs: npt.NDArray[np.unsignedinteger[Any]]
    """The place of each point's run in `Past.runs`."""
    values: npt.NDArray[np.float32]


class Row(NamedTuple):
    """What tells a case from another of the same name."""

    row_id: str | None = None
    dtype: str | None = None
    shapes: str | None = None


@dataclass(frozen=True)
class Past:
    runs: list[Run]
    track_changes: TrackChanges
    trends: str
    """The block for the charts of the suite and of each operator."""
    lines: dict[Series, list[Line]]
    """The line of statuses comes first."""
    rows: dict[Series, Row]
    """The latest row of each series that has changed."""
    former_ids: dict[str, str]
    """The id under which the history has each unreadable row."""
    bisected: Bisected

    @cached_property
    def places(self) -> dict[str, int]:
        return {run.run_id: place for place, run in enumerate(self.runs)}

    @cached_property
    def changes(self) -> dict[Series, list[Change]]:
        found = defaultdict(list)
        for change in self.track_changes.changes:
            found[series_of(change)].append(change)
        return dict(found)

    def line(self, change: Change) -> Line:
        """Where a series has several lines of one measure, it is the one that had that run."""
        lines = (line for line in self.lines[series_of(change)] if line.unit == change.unit)
        return max(lines, key=lambda line: self.places[change.run_id] in line.runs)

    def run_showing(self, change: Change) -> str:
        """Returns the first run that the change affected and that has not been pruned."""
        if not isinstance(self.runs[self.places[change.run_id]], PrunedRun):
            return change.run_id
        runs = self.line(change).runs
        later = (self.runs[place] for place in runs[runs > self.places[change.run_id]])
        return next((run.run_id for run in later if not isinstance(run, PrunedRun)), change.run_id)


def read_past(store: Store, runs: Sequence[Run]) -> Past:
    history = read_history(store, runs)
    track_changes = changes_in(store, history)
    lines = _lines(history)
    changed = {series_of(change) for change in track_changes.changes}
    last_runs = sorted({int(lines[series][0].runs[-1]) for series in changed})
    trends = Trends(history, track_changes.changes)
    return Past(
        history.runs,
        track_changes,
        charts.pack_trends(trends, history.runs, track_changes.changes),
        lines,
        _rows(store, [history.runs[place] for place in last_runs], changed),
        history.former_ids,
        Bisected(store),
    )


def _lines(history: History) -> dict[Series, list[Line]]:
    found = defaultdict(list)
    measured = [(each.unit, history.of(each), each.basis) for each in MEASURES.values()]
    for unit, lines, basis in [(None, history.status, ()), *measured]:
        runs = lines.runs.astype(np.min_scalar_type(len(history.runs)))
        values, rows = lines.values.astype(np.float32), lines.rows[lines.last_points]
        texts = (history.columns.texts(name, rows) for name in (*Series._fields, *basis))
        for line, words in enumerate(zip(*texts, strict=True)):
            series, span = Series(*(word or "" for word in words[:4])), lines.span(line)
            name = ", ".join(filter(None, words[4:]))
            found[series].append(Line(unit, name, runs[span], values[span]))
    return dict(found)


def _rows(store: Store, runs: Iterable[Run], wanted: set[Series]) -> dict[Series, Row]:
    columns = (*Series._fields, *Row._fields)
    is_wanted = pc.field("case_id").isin([series.case_id for series in wanted])
    return {
        series_in(row): Row(*map(row.get, Row._fields))
        for _, table in read_each(runs, lambda run: read_results(home(store, run), run, columns))
        for row in reversed(table.filter(is_wanted).to_pylist())
    }


def series_in(row: Record) -> Series:
    return Series(*(row[name] or "" for name in Series._fields))
