"""Changes in what repeats from run to run, so that one run shows them: errors and cycles."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from farm.analysis import policy
from farm.analysis.detectors.findings import Finding

_RECENT = 20


def errors_differ(one: float, other: float) -> bool:
    smallest = max(policy.ERROR_RISE * min(one, other), policy.SMALLEST_ERROR_RISE)
    return abs(one - other) > smallest


def detect_errors(errors: Sequence[float]) -> list[Finding]:
    """Each error is held against the first few of its level, so small rises add up.

    A kernel that sums in no fixed order has an error that wobbles, and must move by more.
    """
    findings: list[Finding] = []
    start, level = 0, errors[0]
    wobbles: list[float] = []
    for at, (previous, error) in enumerate(pairwise(errors), start=1):
        wobble = 4 * median(wobbles[-_RECENT:]) if wobbles and errors_differ(level, error) else 0
        sudden = abs(error - previous) > wobble and errors_differ(previous, error)
        if errors_differ(level, error) and abs(error - level) > wobble:
            if (
                not sudden
                and findings
                and findings[-1].evidence == "creep"
                and findings[-1].worse == (error > level)
            ):
                findings[-1].after = error
            else:
                findings.append(Finding(at, level, error, "step" if sudden else "creep"))
            start, level = at, error
        else:
            wobbles.append(abs(error - previous))
            if at - start < 5:
                level = median(errors[start : at + 1])
    for finding in findings:
        if finding.worse:
            finding.recovered_at = _back_at(errors, finding)
    return findings


def _back_at(errors: Sequence[float], rise: Finding) -> int | None:
    halfway = (rise.before + errors[rise.at]) / 2
    for at in range(rise.at + 1, len(errors)):
        if errors[at] <= rise.before or (
            errors[at] < halfway and not errors_differ(errors[at], rise.before)
        ):
            return at
    return None


def detect_cycles(cycles: Sequence[float]) -> list[Finding]:
    findings = []
    for at, (before, after) in enumerate(pairwise(cycles), start=1):
        if before != after:
            back = (later for later in range(at, len(cycles)) if cycles[later] <= before)
            recovered_at = next(back, None) if after > before else None
            findings.append(Finding(at, before, after, "step", recovered_at=recovered_at))
    return findings
