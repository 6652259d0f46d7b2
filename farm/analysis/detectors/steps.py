"""Splitting noisy series into levels. Each takes one series per row, padded with NaN.

The split is the one that best explains a series when each change has a price and no point can
cost more than a spike does: optimal partitioning with the biweight loss of Fearnhead and Rigaill,
"Changepoint detection in the presence of outliers". Levels are chosen among the series' own
values, which makes it one pass of array operations over all the series at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from farm.analysis.columns import Bools, Floats, Ints
from farm.analysis.detectors import robust

_SPIKE = robust.INLIER**2 / 2
"""The most that one point costs. Costs are negative log-likelihoods."""
_CHANGE = 10.0
"""The price of a change: more than two spikes cost, and less than three."""
_TRIAL_CHANGE = 7.0
_MOST_LEVELS = 128
_REACH = 15
"""How far to either side a change is looked for, once it is known to exist."""


class Partition(NamedTuple):
    starts: Bools
    """Where a level begins, the first included."""
    noise: Floats


def split(values: Floats, expected_noise: Floats) -> Partition:
    points = robust.counts(values)
    # A trial split gives residuals, which measure noise better than differences do and take in
    # any slow wander.
    rough = robust.cautious(robust.jitter(values), expected_noise, points)
    starts, levels = _partition(values, rough, _TRIAL_CHANGE)
    freedom = np.maximum(points - 2 * starts.sum(axis=1) + 1, 1)
    measured = robust.spread(values - levels) * np.sqrt(points / freedom)
    noise = robust.cautious(measured, expected_noise, points)
    if (again := starts[:, 1:].any(axis=1)).any():
        starts[again], levels[again] = _partition(values[again], noise[again], _CHANGE)
    if values.shape[1] > 5:
        deviations = (values - levels) / noise[:, None]
        starts |= _bumps(deviations, starts) | _fresh_steps(deviations, starts, points)
    return Partition(starts, noise)


def _partition(values: Floats, noise: Floats, price: float) -> tuple[Bools, Floats]:
    """Returns where levels begin, and each point's level."""
    series, length = np.arange(len(values)), values.shape[1]
    choices = min(length, max(length // 4, 12), _MOST_LEVELS)
    ranks = (robust.counts(values)[:, None] * (np.arange(choices) + 0.5) / choices).astype(int)
    candidates = np.take_along_axis(np.sort(values, axis=1), ranks, axis=1)

    def scaled(array: Floats) -> np.ndarray:
        centred = (array - candidates[:, :1]) / (noise[:, None] * np.sqrt(2))
        return np.ascontiguousarray(centred.T, np.float32)

    points, grid = scaled(values), scaled(candidates)
    cost, loss = np.zeros_like(grid), np.empty_like(grid)
    restarts = np.empty((length, *grid.shape), bool)
    cheapest = np.empty((length, *grid.shape), bool)
    best = cost[0].copy()
    for at in range(length):
        np.greater(cost, best + price, out=restarts[at])
        np.minimum(cost, best + price, out=cost)
        np.square(np.subtract(grid, points[at], out=loss), out=loss)
        cost += np.fmin(loss, _SPIKE, out=loss)  # Padding costs the same at every level.
        best = cost.min(axis=0)
        np.equal(cost, best, out=cheapest[at])

    starts, chosen = np.empty(points.shape, bool), np.empty(points.shape, int)
    level = cheapest[-1].argmax(axis=0)
    for at in range(length - 1, -1, -1):
        chosen[at], starts[at] = level, restarts[at, level, series]
        if len(moved := np.flatnonzero(starts[at])):
            level[moved] = cheapest[at - 1][:, moved].argmax(axis=0)
    starts[0] = True
    return starts.T.copy(), np.take_along_axis(candidates, chosen.T, axis=1)


def _bumps(deviations: Floats, starts: Bools) -> Bools:
    """Finds three or four slow points that agree. The price of two changes would hide them."""
    found = np.zeros_like(starts)
    far = deviations > 4
    series, at = np.nonzero(far[:, :-2] & far[:, 1:-1] & far[:, 2:])
    three = sliding_window_view(deviations, 3, axis=1)[series, at]
    agree = (np.ptp(three, axis=1) < np.maximum(3, three.min(axis=1) / 5)) & (at >= 3)
    for offset in range(3):
        found[series[agree], at[agree] + offset] = True
    found[:, 1:] ^= found[:, :-1].copy()
    return found & ~np.isnan(deviations)


def _fresh_steps(deviations: Floats, starts: Bools, points: Ints) -> Bools:
    """Finds a step that is three runs old, which a spike or an unlucky point among the three
    would hide.
    """
    series = np.arange(len(points))[:, None]
    recent = np.maximum(points[:, None] + np.arange(-6, 0), 0)
    last = deviations[series, recent[:, 3:]]
    slower = (last.min(axis=1) > 1.3) & (np.minimum(last, 3.5).sum(axis=1) > 7.5)
    # Spikes go one way, so two fast points count for as much as three slow ones.
    faster = np.sort(np.maximum(last, -4), axis=1)[:, :2].sum(axis=1) < -6.2
    moved = (slower | faster) & ~starts[series, recent[:, 1:]].any(axis=1)
    late = faster & (last[:, 0] > -1.5)
    found = np.zeros_like(starts)
    found[moved, (recent[:, 3] + late)[moved]] = True
    return found


def locate(
    values: Floats,
    changes: Ints,
    reach: tuple[Ints, Ints],
    levels: tuple[Floats, Floats],
    noise: Floats,
) -> tuple[Ints, Ints]:
    """Returns the expected place of each change among the flat `values`, and by how much it may
    be off.

    A change stays within `reach`, and leads from the first of `levels` to the second.
    """
    places = changes[:, None] + np.arange(-_REACH, _REACH + 1)
    allowed = (places >= reach[0][:, None]) & (places <= reach[1][:, None])
    around = values[np.clip(places, 0, len(values) - 1)]
    before, after = (
        np.minimum(((around - level[:, None]) / noise[:, None]) ** 2 / 2, _SPIKE)
        for level in levels
    )
    cost = np.where(allowed, np.cumsum(before - after, axis=1) - (before - after), np.inf)
    odds = np.exp(cost.min(axis=1, keepdims=True) - cost)
    odds /= odds.sum(axis=1, keepdims=True)
    mean = (odds * places).sum(axis=1)
    margin = 2.5 * np.sqrt((odds * (places - mean[:, None]) ** 2).sum(axis=1))
    return np.ceil(mean - 0.49).astype(np.int64), np.round(margin).astype(np.int64)
