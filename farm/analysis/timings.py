"""A history's latencies as the detectors take them."""

from typing import NamedTuple

import numpy as np

from farm.analysis import policy
from farm.analysis.columns import Floats, Ints
from farm.analysis.history import History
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
        drag = _drag(history)
        latencies = latencies / drag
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


def _drag(history: History) -> Floats:
    """For each point: how much slower than usual its whole run was, if that ran on a CPU.

    A busy host slows every case, and a second measurement with them. A card is ours alone, so
    there a run that is slower throughout is a regression.
    """
    lines = history.of(LATENCY)
    drag = np.ones(len(lines.values))
    points = np.flatnonzero(history.columns.mapped("device", {"cpu": 1})[lines.rows])
    if len(points):
        usual, _ = _quantile_among(lines.line_of(points), lines.values[points], 1 / 4)
        shared, cases = _quantile_among(lines.runs[points], lines.values[points] / usual, 1 / 3)
        plausible = (cases >= policy.DRAG_CASES) & (shared > 1) & (shared < policy.MOST_DRAG)
        drag[points] = np.where(plausible, shared, 1)
    return drag


def _quantile_among(groups: Ints, values: Floats, share: float) -> tuple[Floats, Ints]:
    """Returns, for each value, the value at or below that share of its group, and the group's
    size.
    """
    sizes = np.bincount(groups)
    places = np.cumsum(sizes) - sizes + ((sizes - 1) * share).astype(int)
    return values[np.lexsort((values, groups))][places[groups]], sizes[groups]
