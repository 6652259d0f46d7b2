"""An interval for the median of paired ratios, which assumes nothing of how they are spread.

Each round is as likely to lie above the true median as below it. So the count of rounds below it
is binomial, whatever the noise is like, and the interval's ends are two of the rounds themselves.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

LOOKS = 4
"""How often the rounds are looked at. Each look has twice the rounds of the one before."""


class Interval(NamedTuple):
    ratio: float
    low: float
    high: float


def round_ratio(before: Sequence[float], after: Sequence[float]) -> float:
    """Returns the ratio of one round, from the samples that the two sides took in turns."""
    return math.exp(median(math.log(b / a) for a, b in zip(before, after, strict=True)))


def looks(risk: float) -> list[int]:
    """Returns the count of rounds at each look. The first is the least that gives an interval."""
    first = math.ceil(math.log2(LOOKS / risk))
    return [first << look for look in range(LOOKS)]


def interval(ratios: Sequence[float], risk: float) -> Interval:
    """At most `risk` of all comparisons have, at any of their looks, a `low` above the truth.

    The same holds for a `high` below it. With too few rounds, the interval is unbounded.
    """
    ordered, count = sorted(ratios), len(ratios)
    outside, chance = 0, 0.5**count
    while chance <= risk / LOOKS:
        outside += 1
        chance += math.comb(count, outside) * 0.5**count
    if not outside:
        return Interval(median(ordered), 0, math.inf)
    return Interval(median(ordered), ordered[outside - 1], ordered[-outside])
