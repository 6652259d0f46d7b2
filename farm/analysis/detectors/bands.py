"""Changes in a series that has no single level. Values are logarithms.

Some latencies move between two levels, and others have a heavy tail. Such a series has a band of
usual values, and it changes only when it leaves that band or stops returning to the band's floor.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

import numpy as np

from farm.analysis import policy
from farm.analysis.columns import Bools, Floats, Ints
from farm.analysis.detectors import robust
from farm.analysis.detectors.change_point import ChangePoint

_MARGIN = 0.9 * math.log1p(policy.SMALLEST_SLOWDOWN)
_IN_A_ROW = 5
"""This many points outside the band are a change."""
_MOST_USUAL = 60
"""A band stays as it is once it has this many points, so that creep leaves it in the end."""
_SETTLED = 30
"""This many points show how a series usually behaves."""
_CHANCE = 0.001
"""A stay above the floor is a change when the earlier stays make its length this unlikely."""
_SHORTEST_STAY, _LONGEST_STAY = 10, 40


def jumps_often(values: Floats) -> Bools:
    """Says for each row whether many of its moves are far larger than its ordinary ones."""
    moves = np.abs(np.diff(values, axis=1, append=np.nan))
    ordinary = np.nan_to_num(robust.quantile(moves, 0.25))
    jumps = moves > np.maximum(12 * ordinary, _MARGIN)[:, None]
    return np.asarray(jumps.sum(axis=1) >= np.maximum(0.2 * robust.counts(values), 8))


def keeps_returning(values: Floats, changes: Sequence[ChangePoint]) -> bool:
    """Says whether some rise only took the series to a level that it keeps visiting."""
    rises = [change for change in changes if change.worse]
    ordinary = float(np.median(np.abs(np.diff(values)))) if rises else 0
    for rise in rises:
        gap = rise.after - rise.before
        is_clear = gap > 6 * ordinary
        high = np.abs(values - rise.after - gap / 8) < 3 * gap / 8
        low = values < rise.before + gap / 3
        # After a long time at one level, only what came before the rise can excuse it.
        came_back = is_clear or _stretches(values[rise.at :] < rise.before + gap / 4).max() >= 3
        end = len(values) if rise.at < _SETTLED and came_back else rise.at
        visits = _stretches(high[:end][(high | low)[:end]])
        if gap > 2.5 * ordinary and np.count_nonzero(visits[:-1]) >= 2:
            longest, total = visits[:-1].max(), visits[:-1].sum()
            if longest >= (2 if is_clear else 3) or total >= max(end / 8, 5):
                return True
    return False


def _stretches(flags: Bools) -> Ints:
    """Returns how many true flags precede each false one, and then how many end the array."""
    return np.diff(np.flatnonzero(~np.concatenate([[False], flags, [False]]))) - 1


@dataclass
class _Band:
    """The usual values of a series between two changes."""

    points: list[float]
    least_width: float = 0
    """A new band is as wide as the one before it, until it has enough points of its own."""
    known_level: float = -math.inf
    """A higher level that the series has visited so often that it belongs to the band."""
    floor: float = field(init=False)
    top: float = field(init=False)

    def __post_init__(self) -> None:
        self.add([])

    def add(self, points: Sequence[float]) -> None:
        if points and len(self.points) >= _MOST_USUAL:
            return
        self.points += points
        ordered, tenth = sorted(self.points), len(self.points) // 10
        held_twice = (min(a, b) for a, b in pairwise(self.points) if abs(a - b) < _MARGIN)
        self.floor = ordered[tenth]
        self.top = max(ordered[-1 - tenth], self.known_level, *held_twice)
        if len(self.points) < _SETTLED:
            self.top = max(self.top, self.floor + self.least_width)

    def is_too_long(self, stay: int) -> bool:
        """Says whether so many points in a row above the floor are unlike the earlier stays."""
        if stay < _SHORTEST_STAY or stay >= _LONGEST_STAY:
            return stay >= _LONGEST_STAY
        above = [point > self.floor + _MARGIN for point in self.points]
        went_on = 1 + sum(one and following for one, following in pairwise(above))
        ended = 1 + sum(one and not following for one, following in pairwise(above))
        chance = math.prod((went_on + step) / (went_on + ended + step) for step in range(stay))
        return chance < _CHANCE


@dataclass
class _Rise:
    change: ChangePoint
    band: _Band
    """The band that the series left."""
    limit: float
    """The series has recovered when it is at or below this again."""


def detect(values: Sequence[float], twice_at_least: Sequence[float]) -> list[ChangePoint]:
    """`twice_at_least` is the lower of a point's two measurements, or -inf if it has only one."""
    changes: list[ChangePoint] = []
    rises: list[_Rise] = []
    left_levels: list[float] = []
    band, pending = _Band([values[0]]), 1
    for at in range(1, len(values)):
        while rises and (back := _back_at(values, at, rises[-1])) is not None:
            rise = rises.pop()
            rise.change.recovered_at = back
            left_levels.append(rise.change.after)
            band, pending = rise.band, back
        # Points join the band only when the series is at its floor, so no change can widen it.
        is_new = len(band.points) < _IN_A_ROW and twice_at_least[at] <= band.top + _MARGIN
        if is_new or abs(values[at] - band.floor) <= _MARGIN:
            band.add(values[pending : at + 1])
            pending = at + 1
        elif found := _leaving(values[pending : at + 1], twice_at_least[at], band):
            length, limit, evidence = found
            start, points = at + 1 - length, list(values[at + 1 - length : at + 1])
            before, after = fmean(band.points), fmean(points)
            if after > before and sum(abs(after - each) < _MARGIN for each in left_levels) >= 2:
                if max(points) > band.known_level:
                    band.known_level = max(points)
                    band.add([])
                if length < _LONGEST_STAY:
                    continue
            width = band.top - band.floor
            changes.append(ChangePoint(start, before, after, evidence, noise=width / 2))
            if after > before:
                rises.append(_Rise(changes[-1], band, limit))
            else:
                left_levels.append(band.top)
            band, pending = _Band(points, width), at + 1
    return changes


def _leaving(
    pending: Sequence[float], twice_at_least: float, band: _Band
) -> tuple[int, float, str] | None:
    """If the latest points are a change, returns their number, the limit passed, and how."""
    if twice_at_least > band.top + _MARGIN:
        return 1, band.top + _MARGIN / 2, "confirmed"
    if len(pending) < _IN_A_ROW:
        return None
    lowest, _, middle, _, highest = sorted(pending[-_IN_A_ROW:])
    clear = band.top + _MARGIN * 2 / 3
    if lowest > band.top - _MARGIN / 4 and middle > clear:
        length = next(back for back in range(_IN_A_ROW, 0, -1) if pending[-back] > clear)
        return length, band.top + _MARGIN / 4, "step"
    if highest < band.floor - _MARGIN:
        return _IN_A_ROW, band.floor, "step"
    slower = min(pending) > band.floor and fmean(pending) > fmean(band.points) + _MARGIN
    if slower and band.is_too_long(len(pending)):
        return len(pending), band.floor + _MARGIN * 2 / 3, "step"
    return None


def _back_at(values: Sequence[float], at: int, rise: _Rise) -> int | None:
    """Two low points among three are a recovery. One is enough if it is far below the rise."""
    if values[at] > rise.limit:
        return None
    first = rise.change.at
    if values[at] < min(values[first : min(first + _IN_A_ROW, at)], default=0) - 2 * _MARGIN:
        return at
    recent = range(max(at - 2, first + 1), at)
    return next((place for place in recent if values[place] <= rise.limit), None)
