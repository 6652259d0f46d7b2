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
    """Compares each error with the first few errors of its level, so that small rises add up.

    A kernel that sums in no fixed order has an error that wobbles, and must move by more.
    """
    points: list[ChangePoint] = []
    unrecovered: list[ChangePoint] = []
    start, level = 0, errors[0]
    wobbles: list[float] = []
    for at, (previous, error) in enumerate(pairwise(errors), start=1):
        recovered = [rise for rise in unrecovered if _is_back(error, rise, errors[rise.at])]
        for rise in recovered:
            rise.recovered_at = at
            unrecovered.remove(rise)
        wobble = 4 * median(wobbles[-_RECENT:]) if wobbles and errors_differ(level, error) else 0
        sudden = abs(error - previous) > wobble and errors_differ(previous, error)
        if errors_differ(level, error) and abs(error - level) > wobble:
            last = points[-1] if points and not sudden else None
            creeping = last and last.evidence == "creep" and last.recovered_at is None
            if last and creeping and last.worse == (error > level):
                last.after = error
            else:
                points.append(ChangePoint(at, level, error, "step" if sudden else "creep"))
                unrecovered += points[-1:] if error > level else []
            start, level = at, error
        else:
            wobbles.append(abs(error - previous))
            if recovered:  # The next rise counts from here, and not from the level that has ended.
                start, level = at, error
            elif at - start < 5:
                level = median(errors[start : at + 1])
    return points


def _is_back(error: float, rise: ChangePoint, first_error: float) -> bool:
    halfway = (rise.before + first_error) / 2
    return error <= rise.before or (error < halfway and not errors_differ(error, rise.before))


def detect_exact(counts: Sequence[float]) -> list[ChangePoint]:
    points = []
    for at, (before, after) in enumerate(pairwise(counts), start=1):
        if before != after:
            back = (later for later in range(at, len(counts)) if counts[later] <= before)
            recovered_at = next(back, None) if after > before else None
            points.append(ChangePoint(at, before, after, "step", recovered_at=recovered_at))
    return points
