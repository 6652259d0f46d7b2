"""Where a measure starts afresh, because its values cannot be compared with the earlier ones."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from farm.analysis.columns import Ints
from farm.analysis.history import History
from farm.measures import MEASURES, Measure
from farm.store.runs import Run


@dataclass(frozen=True)
class Restart:
    measure: Measure
    run: Run
    """The first run with the new basis."""
    difference: str
    """What changed, as in `timing_method event/warm -> event/cold`."""
    cases: int = 1
    """How many series restarted in that run. `difference` is that of the first one."""

    @property
    def sentence(self) -> str:
        cases = "1 case" if self.cases == 1 else f"{self.cases:,} cases"
        example = "" if self.cases == 1 else "for example, "
        return (
            f"The {self.measure.name} history of {cases} restarted in run {self.run.run_id} "
            f"({example}{self.difference})."
        )


class Restarts:
    def __init__(self, history: History) -> None:
        self._history = history
        self._rows = cache(self._find_rows)
        self._by_series = cache(self._group_by_series)
        self._last_runs = cache(self._find_last_runs)

    def by_run(self) -> Iterator[Restart]:
        """Yields one restart for each measure and run, with the number of its series."""
        for measure in MEASURES.values():
            old, new = self._rows(measure)
            _, firsts, counts = np.unique(
                self._history.run_of[new], return_index=True, return_counts=True
            )
            for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
                yield self._restart(measure, int(old[first]), int(new[first]), count)

    def rows(self) -> Ints:
        """Returns the rows at which a measure restarts, once for each such measure."""
        return np.concatenate([self._rows(measure)[1] for measure in MEASURES.values()])

    def that_ended(self, measure: Measure, last_row: int) -> Restart | None:
        """Returns the restart that followed the last row of a line, if there was one."""
        for row in self._by_series(measure).get(int(self._history.series_of[last_row]), ()):
            if row > last_row:
                return self._restart(measure, last_row, row)
        return None

    def is_latest(self, measure: Measure, last_row: int) -> bool:
        """Says whether no other line of the same series has a later value than this row."""
        last_run = self._last_runs(measure)[self._history.series_of[last_row]]
        return bool(last_run == self._history.run_of[last_row])

    def _group_by_series(self, measure: Measure) -> dict[int, list[int]]:
        _, new = self._rows(measure)
        rows = defaultdict(list)
        for series, row in zip(self._history.series_of[new].tolist(), new.tolist(), strict=True):
            rows[series].append(row)
        return rows

    def _find_last_runs(self, measure: Measure) -> Ints:
        history, lines = self._history, self._history.judged(measure)
        rows, runs = lines.rows[lines.last_points], np.zeros(len(history.status), np.int64)
        np.maximum.at(runs, history.series_of[rows], history.run_of[rows])
        return runs

    def _find_rows(self, measure: Measure) -> tuple[Ints, Ints]:
        """Returns the first row of each line that follows another, after a row of that other."""
        history, lines = self._history, self._history.judged(measure)
        firsts = lines.rows[lines.offsets[:-1]]
        firsts = firsts[np.lexsort((firsts, history.series_of[firsts]))]
        follows = np.flatnonzero(np.diff(history.series_of[firsts]) == 0)
        return firsts[follows], firsts[follows + 1]

    def _restart(self, measure: Measure, old_row: int, new_row: int, cases: int = 1) -> Restart:
        history = self._history
        run = history.runs[history.run_of[new_row]]
        return Restart(measure, run, basis_difference(history, measure, old_row, new_row), cases)


def basis_difference(history: History, measure: Measure, old_row: int, new_row: int) -> str:
    """Words why the values of two rows cannot be compared. It is empty if they can be."""
    differences = []
    for name in measure.basis:
        old, new = (history.columns.text(name, row) or "none" for row in (old_row, new_row))
        if old != new:
            differences.append(f"{name} {_only_in(old, new)} -> {_only_in(new, old)}")
    return "; ".join(differences)


def _only_in(text: str, other: str) -> str:
    """Leaves out the parts of a long basis that are the same on both sides."""
    parts, others = (each.replace("; ", ", ").split(", ") for each in (text, other))
    return ", ".join(part for part in parts if part not in others) or "none"
