"""What the dashboard keeps of a track's history, which is far smaller than the history."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from farm.analysis.changes import Change
from farm.analysis.history import Series
from farm.analysis.regressions import TrackChanges, changes_in, read_history, series_of
from farm.analysis.trend import SuitePoint, Trends
from farm.measures import MEASURES
from farm.store.layout import Store
from farm.store.runs import Run

RECENT_POINTS = 60


class Line(NamedTuple):
    unit: str | None
    """The unit that a change names."""
    basis: str
    """What its points have in common, without which they could not be compared."""
    start: int
    end: int


@dataclass(frozen=True)
class Past:
    runs: list[Run]
    track_changes: TrackChanges
    trends: list[tuple[str | None, list[SuitePoint]]]
    """First the whole suite's, under None, and then each operator's."""
    lines: dict[Series, list[Line]]
    point_runs: npt.NDArray[np.uint32]
    point_values: npt.NDArray[np.float32]
    """The recent points of every line, end to end."""

    def values(self, change: Change) -> list[float]:
        """Returns the values of the line that changed.

        Where a series has several lines, it is the one that had that run.
        """

        def has_run(line: Line) -> bool:
            runs = self.point_runs[line.start : line.end]
            return any(self.runs[run].run_id == change.run_id for run in runs)

        lines = (line for line in self.lines[series_of(change)] if line.unit == change.unit)
        line = max(lines, key=has_run)
        return list(self.point_values[line.start : line.end].tolist())


def read_past(store: Store, runs: Sequence[Run]) -> Past:
    history = read_history(store, runs)
    track_changes = changes_in(store, history)
    trends = Trends(history, track_changes.changes)
    by_series = defaultdict(list)
    point_runs, point_values, total = [], [], 0
    measured = [(each.unit, history.of(each), each.basis) for each in MEASURES.values()]
    for unit, lines, basis in [(None, history.status, ()), *measured]:
        lengths, rows = np.diff(lines.offsets), lines.rows[lines.last_points]
        age = np.repeat(lines.last_points, lengths) - np.arange(len(lines.values))
        point_runs.append(lines.runs[age < RECENT_POINTS].astype("<u4"))
        point_values.append(lines.values[age < RECENT_POINTS].astype("<f4"))
        texts = (history.columns.texts(name, rows) for name in (*Series._fields, *basis))
        for length, *words in zip(np.minimum(lengths, RECENT_POINTS).tolist(), *texts, strict=True):
            series = Series(*(word or "" for word in words[:4]))
            line = Line(unit, ", ".join(filter(None, words[4:])), total, total + length)
            by_series[series].append(line)
            total += length
    return Past(
        history.runs,
        track_changes,
        [(None, trends.of_suite()), *trends.by_operator().items()],
        dict(by_series),
        np.concatenate(point_runs),
        np.concatenate(point_values),
    )
