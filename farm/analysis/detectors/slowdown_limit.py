"""Judging one new latency against the runs before it. Latencies are logarithms."""

from typing import NamedTuple

import numpy as np

from farm.analysis import policy
from farm.analysis.columns import Floats, Ints
from farm.analysis.detectors import robust

RECENT = 20
"""This many points count towards the noise."""
_LEVEL = 7
"""This many points count towards the level."""


class SlowdownLimit(NamedTuple):
    level: Floats
    limit: Floats
    """A latency above this looks slower."""


def slowdown_limit(
    values: Floats, begins: Ints, ends: Ints, expected_noise: Floats
) -> SlowdownLimit:
    """Returns what to expect after each stretch `begin:end` of the flat `values`."""
    places = ends[:, None] - 1 - np.arange(RECENT)
    recent = np.where(places >= begins[:, None], values[np.maximum(places, 0)], np.nan)
    points = robust.counts(recent)
    level = robust.median(recent[:, :_LEVEL])
    noise = robust.cautious(robust.jitter(recent), expected_noise, points)
    # However noisy a series is, a latency far beyond what it usually reaches is not noise.
    usual = np.maximum(robust.quantile(recent, 0.8) - level, 0)
    most = np.maximum(np.log1p(policy.PLAIN_SLOWDOWN), usual + np.log(1.2))
    margin = np.clip(policy.CONFIRM_DEVIATIONS * noise, np.log1p(policy.SMALLEST_SLOWDOWN), most)
    return SlowdownLimit(level, level + margin)
