"""Signatures in which the output is the reference, but scaled, shifted or laid out otherwise."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from farm.precision.diagnosis.error_profile import ErrorProfile

_DRIFT = 0.05
"""A row's factor that is nearer to 1 than this is no dropped scale."""


class _Fit(NamedTuple):
    constants: np.ndarray
    """One for each row."""
    residual: float
    explains: bool


def scaled(profile: ErrorProfile) -> str | None:
    for unit, factors in _factors(profile):
        if not unit:
            return f"Every element is {factors[0]:.5g} times the reference."
        plain = unit == "column" or np.median(np.abs(factors - 1)) > _DRIFT
        if plain and np.mean((np.abs(factors - 1) > profile.eps) & (factors != 0)) >= 0.8:
            return f"Each {unit} is the reference's times its own factor, {_span(factors)}."
    return None


def row_sums(profile: ErrorProfile) -> str | None:
    """The sum by which a softmax or a norm divides each row has drifted."""
    for unit, factors in _factors(profile):
        drift = np.abs(factors - 1)
        if unit == "row" and drift.max() < 4 * _DRIFT and np.mean(drift > profile.eps / 2) > 0.6:
            return (
                f"Each row is off by its own slight factor, {_span(factors)}, as its sum would be."
            )
    return None


def offset(profile: ErrorProfile) -> str | None:
    for unit, actual, expected in _groups(profile):
        fit = _shift(profile, actual, expected)
        if not fit.explains or fit.residual >= 0.7 * _factor(profile, actual, expected).residual:
            continue
        if not unit:
            return f"Every element is the reference's {fit.constants[0]:+.5g}."
        if np.mean(np.abs(fit.constants) > profile.eps * profile.typical / 2) >= 0.8:
            return f"Each {unit} is the reference's plus its own constant, {_span(fit.constants)}."
    return None


def transposed(profile: ErrorProfile) -> str | None:
    if profile.wrong < 2:
        return None
    faults = profile.positions[profile.choose(profile.positions.size, 128)]
    positions = np.union1d(faults, profile.choose(profile.elements, 256))
    actual = profile.at(positions).actual
    for order in _orders(len(profile.shape)):
        for sources in _sources(positions, profile.shape, order):
            expected = profile.at(sources).expected
            noise = 2 * profile.noise(expected, np.array(profile.typical))
            if (
                np.ptp(actual) > 4 * noise.max()
                and np.mean(np.abs(actual - expected) <= noise) > 0.99
            ):
                axes = [profile.axes[axis] for axis in order]
                return f"The output holds the reference's values, with the axes ordered {axes}."
    return None


def _factors(profile: ErrorProfile) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the factors that explain the output better than constants added to it do."""
    for unit, actual, expected in _groups(profile):
        fit = _factor(profile, actual, expected)
        if fit.explains and fit.residual < 0.7 * _shift(profile, actual, expected).residual:
            yield unit, fit.constants


def _groups(profile: ErrorProfile) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Returns matrices whose rows may each have a constant: the whole output, its columns, its
    rows.
    """
    sample = profile.sample
    if profile.tally.strays or profile.elements < 3 or np.ptp(sample.actual) == 0:
        return
    yield "", sample.actual[None], sample.expected[None]
    rows, columns = profile.matrix
    if min(rows, columns) >= 4 and sample.wrong_share > 0.3:
        positions = profile.choose(rows, 64)[:, None] * columns + profile.choose(columns, 128)
        grid = profile.at(positions.ravel())
        actual, expected = (v.reshape(positions.shape) for v in (grid.actual, grid.expected))
        yield "column", actual.T, expected.T
        yield "row", actual, expected


def _factor(profile: ErrorProfile, actual: np.ndarray, expected: np.ndarray) -> _Fit:
    weights = expected / (np.abs(expected) + profile.typical) ** 2
    factors = np.nan_to_num((weights * actual).sum(1) / (weights * expected).sum(1), nan=1)
    column = factors[:, None]
    noise = profile.noise(column * expected, column * profile.typical)
    noise = noise + (0 if profile.eps else np.abs(column).clip(1))
    return _judged(factors, actual, column * expected, expected, noise)


def _shift(profile: ErrorProfile, actual: np.ndarray, expected: np.ndarray) -> _Fit:
    shifts = np.median(actual - expected, axis=1)
    noise = profile.noise(actual, expected, np.array(profile.typical))
    return _judged(shifts, actual, expected + shifts[:, None], expected, noise)


def _judged(
    constants: np.ndarray,
    actual: np.ndarray,
    fitted: np.ndarray,
    expected: np.ndarray,
    noise: np.ndarray,
) -> _Fit:
    """A fit explains the error if it leaves only rounding, or next to nothing of what was there."""
    left = np.abs(actual - fitted)
    residual, error = _rms(left), _rms(actual - expected)
    only_rounding = np.mean(left <= noise) >= 0.99 and residual < 0.5 * error
    slight = residual < min(0.02 * error, 0.1 * float(actual.std()))
    return _Fit(constants, residual, bool(only_rounding or slight))


def _orders(rank: int) -> list[tuple[int, ...]]:
    """Returns every other order of a few axes.

    For many axes, it returns only the swaps and rotations.
    """
    axes = tuple(range(rank))
    if rank <= 4:
        return list(itertools.permutations(axes))[1:]
    swaps = itertools.combinations(axes[-8:], 2)
    return [
        *(tuple({i: j, j: i}.get(axis, axis) for axis in axes) for i, j in swaps),
        *(axes[cut:] + axes[:cut] for cut in axes[1:]),
        axes[::-1],
    ]


def _sources(
    positions: np.ndarray, shape: tuple[int, ...], order: tuple[int, ...]
) -> Iterator[np.ndarray]:
    """Returns where each element came from, if the output was written in that order, or read in
    it.
    """
    permuted = tuple(shape[axis] for axis in order)
    index = np.unravel_index(positions, permuted)
    yield np.asarray(np.ravel_multi_index([index[axis] for axis in np.argsort(order)], shape))
    index = np.unravel_index(positions, shape)
    yield np.asarray(np.ravel_multi_index([index[axis] for axis in order], permuted))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _span(constants: np.ndarray) -> str:
    return f"from {constants.min():.4g} to {constants.max():.4g}"
