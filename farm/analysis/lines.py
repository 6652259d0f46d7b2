"""Many series of points in a few flat arrays, so that numpy can work across all of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from farm.analysis.columns import Bools, Floats, Ints


@dataclass(frozen=True)
class Lines:
    """A line's points are oldest first. A run that did not measure it leaves no gap."""

    offsets: Ints
    """Where each line begins among the points, and where the last one ends."""
    values: Floats
    runs: Ints
    rows: Ints
    """The result that stands for each point."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def span(self, line: int) -> slice:
        return slice(int(self.offsets[line]), int(self.offsets[line + 1]))

    def line_of(self, points: Ints) -> Ints:
        return np.searchsorted(self.offsets, points, side="right") - 1

    @property
    def last_points(self) -> Ints:
        return self.offsets[1:] - 1

    def varying(self) -> Ints:
        """Returns the lines whose values are not all equal."""
        if not len(self):
            return np.empty(0, np.int64)
        starts = self.offsets[:-1]
        highest = np.maximum.reduceat(self.values, starts)
        return np.flatnonzero(highest > np.minimum.reduceat(self.values, starts))


def collapse(rows: Ints, lines: Ints, runs: Ints, values: Floats, *, median: bool) -> Lines:
    """Returns one point for each line and run: the largest of its rows' values, or their median.

    Within a line, `runs` must be in order already.
    """
    if np.any(lines[1:] < lines[:-1]):
        order = np.argsort(lines, kind="stable")
        rows, lines, runs, values = rows[order], lines[order], runs[order], values[order]
    new_line = firsts(lines)
    new_point = new_line | firsts(runs)
    if new_point.all():
        return Lines(np.append(np.flatnonzero(new_line), len(rows)), values, runs, rows)

    starts = np.flatnonzero(new_point)
    counts = np.diff(starts, append=len(rows))
    shared = np.flatnonzero(np.repeat(counts > 1, counts))
    order = np.arange(len(rows))
    order[shared] = shared[np.lexsort((values[shared], np.cumsum(new_point)[shared]))]
    low = order[starts + ((counts - 1) // 2 if median else counts - 1)]
    high = order[starts + counts // 2] if median else low
    offsets = np.append(np.flatnonzero(new_line[starts]), len(starts))
    return Lines(offsets, (values[low] + values[high]) / 2, runs[starts], rows[low])


def firsts(codes: Ints) -> Bools:
    """Returns where a stretch of equal codes begins."""
    first = np.ones(len(codes), bool)
    np.not_equal(codes[1:], codes[:-1], out=first[1:])
    return first
