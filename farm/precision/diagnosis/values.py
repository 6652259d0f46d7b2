"""Signatures in what the wrong values are. Each detector gives its evidence, or None."""

import numpy as np
import torch

from farm.precision.diagnosis.survey import Survey

_HALF_MAX = 65504.0
_ENOUGH = 8
"""Elements, below which no statistic is worth anything."""


def all_zero(survey: Survey) -> str | None:
    return None if survey.nonzero else "Every element is zero."


def all_nan(survey: Survey) -> str | None:
    return "Every element is NaN." if _none_finite(survey) and not survey.infs else None


def all_inf(survey: Survey) -> str | None:
    # Zero times Inf leaves some NaN.
    if _none_finite(survey) and 3 * survey.infs >= survey.nans:
        return f"No element is finite: {survey.infs:,} are Inf and {survey.nans:,} NaN."
    return None


def infinities(survey: Survey) -> str | None:
    if survey.infs and (survey.infs + survey.nans) >= 0.01 * survey.wrong:
        nans = f", and {survey.nans:,} are NaN" if survey.nans else ""
        return f"{survey.infs:,} of {survey.elements:,} elements are Inf where none is due{nans}."
    return None


def huge_values(survey: Survey) -> str | None:
    if not survey.eps:
        return None
    faults = survey.faults
    size = np.abs(faults.actual)
    times = size / np.maximum(np.abs(faults.expected), survey.typical)
    huge = ((size >= 0.45 * _HALF_MAX) & (times > 100)) | ((size > 1000) & (times > 1000))
    if np.mean(huge | _saturated(survey, faults.actual)) < 0.7:
        return None
    return f"{survey.wrong:,} elements are wrong, and reach {size.max():.5g} in magnitude."


def garbage(survey: Survey) -> str | None:
    sample = survey.sample
    finite = ~sample.stray
    actual, expected = sample.actual[finite], sample.expected[finite]
    if sample.wrong_share < 0.8 or finite.mean() < 0.3 or actual.size < _ENOUGH:
        return None
    if _saturated(survey, actual).mean() > 0.5:
        return None
    if np.ptp(actual) == 0:
        return f"Every finite element is {actual[0]:.6g}, whatever is due."
    if np.ptp(expected) <= survey.noise(expected, expected).max():
        return None  # Nothing is correlated with a constant.
    correlation = _rank_correlation(actual, expected)
    if abs(correlation) > min(0.6, 0.2 + 2.5 / actual.size**0.5):
        return None
    return (
        f"{sample.wrong_share:.0%} of the elements are wrong, and unrelated to the reference "
        f"(rank correlation {correlation:.2f})."
    )


def accumulation(survey: Survey) -> str | None:
    sample = survey.sample
    if not survey.eps or survey.tally.strays or sample.telling.sum() < _ENOUGH:
        return None
    actual, expected = sample.actual[sample.telling], sample.expected[sample.telling]
    relative = sample.relative[sample.telling]
    drifted = np.mean(np.abs(actual - expected) > survey.noise(expected) / 2)
    # The bad elements must be the far end of that drift, and not a second kind of error.
    if drifted < 0.35 or np.median(survey.faults.relative) > 40 * np.median(relative):
        return None
    size = float(np.sqrt(np.mean(relative**2)))
    if survey.reduction:
        follows = size < 0.2 or _stalled(survey, actual, expected)
    else:
        follows = size < 0.2 and _rank_correlation(actual, expected) > 0.7
        follows &= not _systematic(actual, expected)
    if not follows:
        return None
    terms = f", after sums of {survey.reduction:,} terms" if survey.reduction else ""
    typical = np.median(np.abs(actual - expected)) / survey.typical
    return (
        f"The output follows the reference, but {drifted:.0%} of it is off by more than "
        f"rounding, typically by {100 * typical:.2g}%{terms}."
    )


def sparse(survey: Survey) -> str | None:
    tally = survey.tally
    count = tally.bad if survey.mild else survey.wrong
    if tally.strays or survey.elements < _ENOUGH or not 0 < count <= max(1, 0.12 * survey.elements):
        return None
    evidence = f"{count:,} of {survey.elements:,} elements are off, in no region of their own."
    worst = survey.at(np.array([element.position for element in tally.worst]))
    if worst.expected.size >= 4 and np.abs(worst.expected).max() < 0.05 * survey.typical:
        evidence += " The worst lie where the reference is near zero, as with cancellation."
    return evidence


def _none_finite(survey: Survey) -> bool:
    return survey.tally.set_aside == survey.elements and (
        survey.nans + survey.infs == survey.tally.strays > 0
    )


def _saturated(survey: Survey, values: np.ndarray) -> np.ndarray:
    if not survey.eps:
        return np.zeros(values.shape, bool)
    dtype = survey.pair.dtype
    largest = torch.finfo(dtype).max if dtype.is_floating_point else np.inf
    return np.isin(np.abs(values), [largest, _HALF_MAX, 65536])  # The last as bfloat16 rounds it.


def _stalled(survey: Survey, actual: np.ndarray, expected: np.ndarray) -> bool:
    """A long sum of like terms stops growing once each is below the accumulator's step."""
    alike = expected.std() < 0.1 * abs(expected.mean())
    short = np.all((actual / expected > 0) & (actual / expected < 1))
    steady = actual.std() < 0.1 * abs(actual.mean())
    return bool(alike and short and steady and (survey.reduction or 0) * survey.eps > 1)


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
