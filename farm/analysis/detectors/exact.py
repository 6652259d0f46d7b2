"""Changes in what repeats from run to run, so that one run shows them: errors and cycles."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from farm.analysis import policy
from farm.analysis.detectors.change_point import ChangePoint

_RECENT = 20


def errors_differ(one: float, other: float) -> bool:
    smallest = max(policy.ERROR_RISE * min(one, other), policy.SMALLEST_ERROR_RISE)
    return abs(one - other) > smallest


def detect_errors(errors: Sequence[float]) -> list[ChangePoint]:
    """Each error is held against the first few of its level, so small rises add up.

    A kernel that sums in no fixed order has an error that wobbles, and must move by more.
    """
    points: list[ChangePoint] = []
    start, level = 0, errors[0]
    wobbles: list[float] = []
    for at, (previous, error) in enumerate(pairwise(errors), start=1):
        wobble = 4 * median(wobbles[-_RECENT:]) if wobbles and errors_differ(level, error) else 0
        sudden = abs(error - previous) > wobble and errors_differ(previous, error)
        if errors_differ(level, error) and abs(error - level) > wobble:
            if (
                not sudden
                and points
                and points[-1].evidence == "creep"
                and points[-1].worse == (error > level)
            ):
                points[-1].after = error
            else:
                points.append(ChangePoint(at, level, error, "step" if sudden else "creep"))
            start, level = at, error
        else:
            wobbles.append(abs(error - previous))
            if at - start < 5:
                level = median(errors[start : at + 1])
    for point in points:
        if point.worse:
            point.recovered_at = _back_at(errors, point)
    return points


def _back_at(errors: Sequence[float], rise: ChangePoint) -> int | None:
    halfway = (rise.before + errors[rise.at]) / 2
    for at in range(rise.at + 1, len(errors)):
        if errors[at] <= rise.before or (
            errors[at] < halfway and not errors_differ(errors[at], rise.before)
        ):
            return at
    return None


def detect_exact(counts: Sequence[float]) -> list[ChangePoint]:
    points = []
    for at, (before, after) in enumerate(pairwise(counts), start=1):
        if before != after:
            back = (later for later in range(at, len(counts)) if counts[later] <= before)
            recovered_at = next(back, None) if after > before else None
            points.append(ChangePoint(at, before, after, "step", recovered_at=recovered_at))
    return points
