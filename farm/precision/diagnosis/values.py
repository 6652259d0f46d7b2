"""Signatures in what the wrong values are. Each detector gives its evidence, or None."""

import numpy as np
import torch

from farm.precision.diagnosis.error_profile import ErrorProfile

_HALF_MAX = 65504.0
_ENOUGH = 8
"""With fewer elements than this, no statistic is reliable."""


def all_zero(profile: ErrorProfile) -> str | None:
    return None if profile.nonzero else "Every element is zero."


def all_nan(profile: ErrorProfile) -> str | None:
    return "Every element is NaN." if _none_finite(profile) and not profile.infs else None


def all_inf(profile: ErrorProfile) -> str | None:
    # Zero times Inf leaves some NaN.
    if _none_finite(profile) and 3 * profile.infs >= profile.nans:
        return f"No element is finite: {profile.infs:,} are Inf and {profile.nans:,} NaN."
    return None


def infinities(profile: ErrorProfile) -> str | None:
    if profile.infs and (profile.infs + profile.nans) >= 0.01 * profile.wrong:
        nans = f", and {profile.nans:,} are NaN" if profile.nans else ""
        return f"{profile.infs:,} of {profile.elements:,} elements are Inf where none is due{nans}."
    return None


def huge_values(profile: ErrorProfile) -> str | None:
    if not profile.eps:
        return None
    faults = profile.faults
    size = np.abs(faults.actual)
    times = size / np.maximum(np.abs(faults.expected), profile.typical)
    huge = ((size >= 0.45 * _HALF_MAX) & (times > 100)) | ((size > 1000) & (times > 1000))
    if np.mean(huge | _saturated(profile, faults.actual)) < 0.7:
        return None
    return f"{profile.wrong:,} elements are wrong, and reach {size.max():.5g} in magnitude."


def garbage(profile: ErrorProfile) -> str | None:
    sample = profile.sample
    finite = ~sample.stray
    actual, expected = sample.actual[finite], sample.expected[finite]
    if sample.wrong_share < 0.8 or finite.mean() < 0.3 or actual.size < _ENOUGH:
        return None
    if _saturated(profile, actual).mean() > 0.5:
        return None
    if np.ptp(actual) == 0:
        return f"Every finite element is {actual[0]:.6g}, whatever is due."
    if np.ptp(expected) <= profile.noise(expected, expected).max():
        return None  # Nothing is correlated with a constant.
    correlation = _rank_correlation(actual, expected)
    if abs(correlation) > min(0.6, 0.2 + 2.5 / actual.size**0.5):
        return None
    return (
        f"{sample.wrong_share:.0%} of the elements are wrong, and unrelated to the reference "
        f"(rank correlation {correlation:.2f})."
    )


def accumulation(profile: ErrorProfile) -> str | None:
    sample = profile.sample
    if not profile.eps or profile.tally.strays or sample.telling.sum() < _ENOUGH:
        return None
    actual, expected = sample.actual[sample.telling], sample.expected[sample.telling]
    relative = sample.relative[sample.telling]
    drifted = np.mean(np.abs(actual - expected) > profile.noise(expected) / 2)
    # The bad elements must be the far end of that drift, and not a second kind of error.
    if drifted < 0.35 or np.median(profile.faults.relative) > 40 * np.median(relative):
        return None
    size = float(np.sqrt(np.mean(relative**2)))
    if profile.reduction:
        follows = size < 0.2 or _stalled(profile, actual, expected)
    else:
        follows = size < 0.2 and _rank_correlation(actual, expected) > 0.7
        follows &= not _systematic(actual, expected)
    if not follows:
        return None
    terms = f", after sums of {profile.reduction:,} terms" if profile.reduction else ""
    typical = np.median(np.abs(actual - expected)) / profile.typical
    return (
        f"The output follows the reference, but {drifted:.0%} of it is off by more than "
        f"rounding, typically by {100 * typical:.2g}%{terms}."
    )


def sparse(profile: ErrorProfile) -> str | None:
    tally = profile.tally
    count = tally.bad if profile.mild else profile.wrong
    if (
        tally.strays
        or profile.elements < _ENOUGH
        or not 0 < count <= max(1, 0.12 * profile.elements)
    ):
        return None
    evidence = f"{count:,} of {profile.elements:,} elements are off, in no region of their own."
    worst = profile.at(np.array([element.position for element in tally.worst]))
    if worst.expected.size >= 4 and np.abs(worst.expected).max() < 0.05 * profile.typical:
        evidence += " The worst lie where the reference is near zero, as with cancellation."
    return evidence


def _none_finite(profile: ErrorProfile) -> bool:
    return profile.tally.set_aside == profile.elements and (
        profile.nans + profile.infs == profile.tally.strays > 0
    )


def _saturated(profile: ErrorProfile, values: np.ndarray) -> np.ndarray:
    if not profile.eps:
        return np.zeros(values.shape, bool)
    dtype = profile.pair.dtype
    largest = torch.finfo(dtype).max if dtype.is_floating_point else np.inf
    return np.isin(np.abs(values), [largest, _HALF_MAX, 65536])  # The last as bfloat16 rounds it.


def _stalled(profile: ErrorProfile, actual: np.ndarray, expected: np.ndarray) -> bool:
    """A long sum of like terms stops growing once each is below the accumulator's step."""
    alike = expected.std() < 0.1 * abs(expected.mean())
    short = np.all((actual / expected > 0) & (actual / expected < 1))
    steady = actual.std() < 0.1 * abs(actual.mean())
    return bool(alike and short and steady and (profile.reduction or 0) * profile.eps > 1)


def _systematic(actual: np.ndarray, expected: np.ndarray) -> bool:
    """The error is a smooth function of the value, as with another formula, and is no noise."""
    error = (actual - expected)[np.argsort(expected)]
    groups = np.array_split(error, min(16, max(1, error.size // 16)))
    return bool(sum(group.var() * group.size for group in groups) < 0.15 * np.sum(error**2))


def _rank_correlation(left: np.ndarray, right: np.ndarray) -> float:
    return float(np.nan_to_num(np.corrcoef(_ranks(left), _ranks(right))[0, 1]))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[inverse])
