"""What the latency detector needs to know of a history beyond its latencies."""

import numpy as np

from farm.analysis import policy
from farm.analysis.columns import Floats
from farm.analysis.history import History

_DEVIATIONS_IN_QUARTILE_RANGE = 1.35
_NOISE = {"cpu": policy.HOST_NOISE, "cuda": policy.DEVICE_NOISE, "npu": policy.DEVICE_NOISE}


def expected_noise(history: History) -> Floats:
    """For each latency line: what its kind of device, or the spread of its samples, suggests."""
    lines = history.latency
    if not len(lines):
        return np.empty(0)
    spreads = history.columns.numbers("latency_spread_us")[lines.rows] / lines.values
    spreads = np.minimum(np.nan_to_num(spreads / _DEVIATIONS_IN_QUARTILE_RANGE), policy.HOST_NOISE)
    mean = np.add.reduceat(spreads, lines.offsets[:-1]) / np.diff(lines.offsets)
    of_device = history.columns.mapped("device", _NOISE)[lines.rows[lines.last_points]]
    return np.asarray(np.maximum(mean, of_device))


def first_measurements(history: History) -> Floats:
    """For each latency point: its first measurement if it was measured twice, else NaN."""
    return history.columns.numbers("first_latency_us")[history.latency.rows]
