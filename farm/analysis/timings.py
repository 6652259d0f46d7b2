"""A history's latencies as the detectors take them."""

from typing import NamedTuple

import numpy as np

from farm.analysis import policy
from farm.analysis.columns import Floats, Ints
from farm.analysis.history import History
from farm.analysis.lines import Lines
from farm.measures import LATENCY

_DEVIATIONS_IN_QUARTILE_RANGE = 1.35


class Timings(NamedTuple):
    latencies: Floats
    offsets: Ints
    expected_noise: Floats
    """The noise of each line, as its kind of device or the spread of its samples suggests."""
    remeasured: Ints
    """The points that were measured twice."""
    first_measurements: Floats
    """The first measurement of each point in `remeasured`."""


def timings_of(history: History) -> Timings:
    lines = history.of(LATENCY)
    latencies, drag = lines.values, np.broadcast_to(1.0, len(lines.values))
    if "cpu" in history.columns.encoded("device")[1]:
        latencies = _without_slow_hosts(lines, history.columns.numbers("fixed_work_us")[lines.rows])
        drag = lines.values / latencies
    firsts = history.first_latencies
    again = np.flatnonzero(np.isin(lines.rows, np.array(list(firsts), int)))
    first = np.array([firsts[row] for row in lines.rows[again].tolist()]) / drag[again]
    return Timings(latencies, lines.offsets, _expected_noise(history), again, first)


def _expected_noise(history: History) -> Floats:
    """Estimates the noise from a line's first points. After those, the line shows its own noise."""
    lines = history.of(LATENCY)
    points = np.minimum(lines.offsets[:-1, None] + np.arange(8), lines.last_points[:, None])
    spreads = (
        history.columns.numbers("latency_spread_us")[lines.rows[points]] / lines.values[points]
    )
    spreads = np.nan_to_num(spreads / _DEVIATIONS_IN_QUARTILE_RANGE)
    mean = np.minimum(spreads, max(policy.NOISE.values())).mean(axis=1)
    of_device = history.columns.mapped("device", policy.NOISE)[lines.rows[lines.last_points]]
    return np.asarray(np.maximum(mean, of_device))


def _without_slow_hosts(lines: Lines, fixed_work: Floats) -> Floats:
    """Takes from each latency as much as the slowness of its host explains.

    Some kernels feel a slow host fully, and others not at all. So a latency is never moved below
    the level of the nearest results from a host at its usual speed.
    """
    latencies = lines.values.copy()
    for line in np.unique(lines.line_of(np.flatnonzero(fixed_work > 0))).tolist():
        values, work = latencies[lines.span(line)], fixed_work[lines.span(line)]
        slowness = work / np.nanquantile(work, 0.25, method="lower")
        is_slow = slowness > policy.SLOW_HOST
        slow, usual = np.flatnonzero(is_slow), np.flatnonzero(~is_slow)
        nearest = np.searchsorted(usual, slow)[:, None] - np.arange(1, 4)
        level = np.median(values[usual[np.maximum(nearest, 0)]], axis=1)
        values[slow] = np.clip(level, values[slow] / slowness[slow], values[slow])
    return latencies
