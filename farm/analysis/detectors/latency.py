"""Slowdowns and speed-ups in many latency series at once: steps, creep, and confirmed results.

Finding levels is array work across all series. Only those with several levels are then walked.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from farm.analysis import policy
from farm.analysis.columns import Bools, Floats, Ints
from farm.analysis.detectors import bands, robust, steps
from farm.analysis.detectors.change_point import ChangePoint
from farm.analysis.detectors.slowdown_limit import slowdown_limit

_SMALLEST = 0.9 * math.log1p(policy.SMALLEST_SLOWDOWN)
"""A change of just the smallest size is measured a little under it half the time."""

_NONE = np.empty(0, int)


class _Level(NamedTuple):
    line: int
    start: int
    end: int
    value: float
    margin: int
    confirmed: bool


def detect(
    latencies: Floats,
    offsets: Ints,
    expected_noise: Floats | None = None,
    remeasured: Ints = _NONE,
    first_measurements: Floats = _NONE,
) -> Iterator[tuple[int, list[ChangePoint]]]:
    """Yields each line that changed, with its changes.

    Line `i` is `latencies[offsets[i]:offsets[i+1]]`, and its latencies are positive and finite.
    `expected_noise` gives each line's noise as a share of its latency. `remeasured` lists, in
    order, the points that were measured twice, and `first_measurements` holds their first values.
    """
    values = np.log(latencies)
    expected = np.zeros(len(offsets) - 1) if expected_noise is None else expected_noise
    starts, noise, jumpy = _split(values, offsets, expected)
    confirmed = np.zeros(len(values), bool)
    lower = np.minimum(values[remeasured], np.log(first_measurements))
    _confirm(values, offsets, expected, remeasured, lower, starts, confirmed)
    found = _levels(values, offsets, noise, starts, confirmed)
    levels = {line: list(of) for line, of in groupby(found, key=lambda level: level.line)}
    for line in sorted({*levels, *np.flatnonzero(jumpy).tolist()}):
        begin, end = offsets[line : line + 2]
        points, its_noise = values[begin:end], float(noise[line])
        changes = [] if jumpy[line] else _judge(points, levels[line], its_noise)
        if jumpy[line] or bands.keeps_returning(points, changes):
            twice = slice(*np.searchsorted(remeasured, [begin, end]))
            at_least = np.full(len(points), -np.inf)
            at_least[remeasured[twice] - begin] = lower[twice]
            changes = bands.detect(points.tolist(), at_least.tolist())
        for change in changes:
            change.before, change.after = math.exp(change.before), math.exp(change.after)
        if changes:
            yield line, changes


def _split(values: Floats, offsets: Ints, expected: Floats) -> tuple[Bools, Floats, Bools]:
    """Returns where levels start, each line's noise, and which lines have no single level."""
    starts, noise = np.zeros(len(values), bool), np.zeros(len(expected))
    jumpy = np.zeros(len(expected), bool)

    def split_block(block: tuple[Ints, Ints]) -> None:
        lines, points = block
        padded = np.where(points >= 0, values[points], np.nan)
        split = steps.split(padded, expected[lines])
        starts[points[split.starts & (points >= 0)]], noise[lines] = True, split.noise
        jumpy[lines] = bands.jumps_often(padded)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(split_block, robust.blocks(offsets)))
    return starts, noise, jumpy


def _confirm(
    values: Floats,
    offsets: Ints,
    expected: Floats,
    points: Ints,
    lower: Floats,
    starts: Bools,
    confirmed: Bools,
) -> None:
    """Starts a level wherever both measurements were slow, and ends it when one is not."""
    has_past = ~np.isin(points, offsets)
    points, lower = points[has_past], lower[has_past]
    lines = np.searchsorted(offsets, points, side="right") - 1
    levels, limits = slowdown_limit(values, offsets[lines], points, expected[lines])
    slow_until = 0
    for point, least, line, level, limit in zip(points, lower, lines, levels, limits, strict=True):
        if point < slow_until:  # The limit has not caught up with the last slowdown.
            level, limit = values[point - 1], values[point - 1] + limit - level
        if least <= limit:
            continue
        begin, end = offsets[line : line + 2]
        back = values[point:end] < min(limit, (level + values[point]) / 2)
        until = point + int(back.argmax()) if back.any() else end
        for change in {point, until} - {end}:
            near = slice(max(change - 2, begin + 1), min(change + 3, end))
            starts[near] &= confirmed[near]
            starts[change] = confirmed[change] = True
        slow_until = max(slow_until, until)


def _levels(
    values: Floats, offsets: Ints, noise: Floats, starts: Bools, confirmed: Bools
) -> Iterator[_Level]:
    """Returns the levels of the lines that have more than one."""
    begins = np.flatnonzero(starts)
    ends = np.append(begins, len(values))[1:]
    lines = np.searchsorted(offsets, begins, side="right") - 1
    several = np.bincount(lines)[lines] > 1
    begins, ends, lines = begins[several], ends[several], lines[several]
    means = _means(values, begins, ends, noise[lines])

    later = np.flatnonzero(begins != offsets[lines])
    free = later[~confirmed[begins[later]]]
    # Neighbouring changes share the level between them, so neither may take half of it.
    room = np.maximum((ends - begins - 2) // 2, 0)
    reach = begins[free] - room[free - 1], begins[free] + room[free]
    margins = np.zeros_like(begins)
    was_confirmed = confirmed[begins]
    begins[free], margins[free] = steps.locate(
        values, begins[free], reach, (means[free - 1], means[free]), noise[lines[free]]
    )
    ends[later - 1] = begins[later]
    fields = lines, begins - offsets[lines], ends - offsets[lines], means, margins, was_confirmed
    return map(_Level, *(field.tolist() for field in fields))


def _means(values: Floats, begins: Ints, ends: Ints, noise: Floats) -> Floats:
    """Returns the mean of each stretch, without its spikes."""
    means = np.empty(len(begins))
    packed = np.append(0, np.cumsum(ends - begins))
    for which, points in robust.blocks(packed):
        shift = (begins - packed[:-1])[which, None]
        block = np.where(points >= 0, values[np.where(points >= 0, points + shift, 0)], np.nan)
        near = (
            np.abs(block - robust.quantile(block, 0.5)[:, None])
            <= robust.INLIER * noise[which, None]
        )
        means[which] = np.mean(block, axis=1, where=near)
    return means


def _judge(points: Floats, levels: Sequence[_Level], noise: float) -> list[ChangePoint]:
    """Returns the changes between levels. Steps that are each too small to report add up."""
    changes: list[ChangePoint] = []
    best = worst = 0  # Places in `levels`.
    for index, (previous, level) in enumerate(pairwise(levels), start=1):
        _recover(changes, level.value, level.start)
        rose = level.value > previous.value
        sudden = _differ(previous, level, noise)
        origin = index - 1 if sudden else best if rose else worst
        if sudden or _differ(levels[origin], level, noise):
            goes_on = changes and changes[-1].worse == rose and changes[-1].recovered_at is None
            if goes_on and _is_ramp(points, levels, changes[-1], index, noise):
                changes[-1].after, changes[-1].evidence = level.value, "creep"
            else:
                first = levels[origin + 1]
                evidence = (
                    "confirmed" if level.confirmed and rose else "step" if sudden else "creep"
                )
                changes.append(
                    ChangePoint(
                        first.start, levels[origin].value, level.value, evidence, first.margin
                    )
                )
            best = worst = index
        elif level.value < levels[best].value:
            best = index
        elif level.value > levels[worst].value:
            worst = index
    # No spike is fast, so one point well under a slow level is enough to show a repair.
    if points[-1] < levels[-1].value - 5 * noise:
        _recover(changes, float(points[-1]) - noise, len(points) - 1)
    for change in changes:
        change.noise = noise
    return changes


def _differ(one: _Level, other: _Level, noise: float) -> bool:
    size = abs(other.value - one.value)
    error = noise * math.sqrt(1 / (one.end - one.start) + 1 / (other.end - other.start))
    return size + min(2 * error, _SMALLEST / 4) >= _SMALLEST


def _recover(changes: Sequence[ChangePoint], value: float, at: int) -> None:
    for change in changes:
        slack = min(_SMALLEST, (change.after - change.before) / 2)
        if change.worse and change.recovered_at is None and value < change.before + slack:
            change.recovered_at = at


def _is_ramp(
    points: Floats, levels: Sequence[_Level], earlier: ChangePoint, index: int, noise: float
) -> bool:
    """Says whether one slope fits the points from `earlier` to this level as well as steps do."""
    first = next(place for place, level in enumerate(levels) if level.start == earlier.at)
    stairs = levels[first - 1 : index + 1]
    if any(level.confirmed for level in stairs[1:]):
        return False
    # The flat stretches to either side are no part of it.
    tread = (stairs[-1].start - earlier.at) // (len(stairs) - 2)
    begin = max(stairs[0].start, earlier.at - tread // 2 - 1)
    end = min(stairs[-1].end, stairs[-1].start + tread // 2 + 1)
    stepped = np.repeat([level.value for level in stairs], [s.end - s.start for s in stairs])
    stepped = stepped[begin - stairs[0].start : end - stairs[0].start]
    kept = np.flatnonzero(np.abs(points[begin:end] - stepped) < 2 * robust.INLIER * noise)
    if len(kept) < 4:
        return False
    actual = points[begin:end][kept]
    sloped = np.polyval(np.polyfit(kept, actual, 1), kept)
    excess = np.sum((actual - sloped) ** 2) - np.sum((actual - stepped[kept]) ** 2)
    return bool(excess < 3 * (len(stairs) - 1) * noise**2)
