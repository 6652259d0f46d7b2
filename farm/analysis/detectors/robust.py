"""Statistics that spikes do not move. Each takes one series per row, padded at the end with NaN."""

from collections.abc import Iterator

import numpy as np

from farm.analysis.columns import Floats, Ints

INLIER = 3.0
"""A point that lies more than this many standard deviations from its level is a spike."""
QUIETEST = 0.002
"""No latency is taken to repeat better than this."""

_BLOCK_POINTS = 100_000


def blocks(offsets: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yields lines of about equal length, and the index of each of their points; -1 pads a row."""
    lengths = np.diff(offsets)
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        width = lengths[order[0]]
        lines = order[: max(1, _BLOCK_POINTS // width)]
        lines = lines[2 * lengths[lines] >= width]
        places = np.arange(width)
        yield lines, np.where(places < lengths[lines, None], offsets[lines, None] + places, -1)
        order = order[len(lines) :]


def counts(values: Floats) -> Ints:
    return np.asarray(np.count_nonzero(~np.isnan(values), axis=1))


def quantile(values: Floats, share: float) -> Floats:
    """Returns the value itself that lies at or below that share of each row."""
    places = (np.maximum(counts(values) - 1, 0) * share).astype(int)
    return np.asarray(np.sort(values, axis=1)[np.arange(len(values)), places])


def median(values: Floats) -> Floats:
    return (quantile(values, 0.5) - quantile(-values, 0.5)) / 2


def spread(deviations: Floats) -> Floats:
    """Returns the standard deviation of what lies around zero. It is 0 for an empty row."""
    sizes = np.abs(deviations)
    # The median would be 0 for a coarse clock that mostly gives one value.
    scale = np.nan_to_num(quantile(sizes, 0.7)) / 1.036
    for _ in range(2):
        near = sizes <= INLIER * scale[:, None]
        squares = np.square(sizes, where=near, out=np.zeros_like(sizes)).sum(axis=1)
        scale = np.sqrt(squares / np.maximum(near.sum(axis=1), 1)) / 0.985
    return scale


def jitter(values: Floats) -> Floats:
    """Returns the noise, from the differences between neighbours, which a step hardly touches."""
    return spread(np.diff(values, axis=1, append=np.nan) / np.sqrt(2))


def cautious(measured: Floats, expected: Floats, points: Ints) -> Floats:
    """Returns the noise to assume.

    It is more than was measured, and much more while history is short.
    """
    fading = expected * np.sqrt(20 / (20 + points))
    return np.asarray(np.maximum(np.hypot(measured * (1 + 2 / points), fading), QUIETEST))
