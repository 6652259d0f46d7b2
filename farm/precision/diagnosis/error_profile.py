"""What the detectors know of a failed output: counts from one pass, and samples of fixed size.

They look at which elements are *wrong*, meaning further off than rounding explains. That shows
the whole of a fault where a tolerance, being absolute for small values, flags only part of it.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from farm.precision.comparison import BLOCK, Block, Tally
from farm.precision.pairs import Pair, is_integer
from farm.precision.scanning import specials
from farm.tensors.dtypes import HIFLOAT8

_SAMPLE = 8192
_MAP_ROWS, _MAP_COLUMNS = 16, 64
_FINEST = 2.0**-17
"""Sound single-precision kernels drift about this far, whatever the output's dtype."""


class Sample(NamedTuple):
    """Some elements, as real float64. Pairs that hold NaN or Inf are zero on both sides."""

    actual: np.ndarray
    expected: np.ndarray
    relative: np.ndarray
    """The error over the element's magnitude plus a typical one's."""
    stray: np.ndarray
    """Output and reference disagree on NaN or Inf."""
    wrong: np.ndarray
    telling: np.ndarray
    """This is false for a right element so near zero that a skipped write or a factor would not
    show.
    """

    @property
    def wrong_share(self) -> float:
        return float(self.wrong.sum() / max(self.telling.sum(), 1))


class ErrorProfile:
    def __init__(self, pair: Pair, tally: Tally, *, exact: bool, reduction: int | None) -> None:
        self.pair, self.tally, self.reduction = pair, tally, reduction
        self.elements = pair.elements
        self.axes = [axis for axis, length in enumerate(pair.shape) if length > 1]
        self.shape = tuple(pair.shape[axis] for axis in self.axes) or (1,)
        """The shape without its axes of length 1."""
        self.rng = np.random.default_rng(0)
        step, self.grain = _resolution(pair.dtype, exact)
        self.eps = step and max(step, _FINEST)
        """`eps` and `grain` are the relative and absolute error that a sound kernel may have."""
        self._rounding = 0 if exact else step / 2
        self._everywhere = self.choose(self.elements, _SAMPLE)
        magnitudes = np.abs(specials(pair.at(self._everywhere), pair)[0].expected)
        self.typical = float(np.median(magnitudes[magnitudes > 0])) if magnitudes.any() else 1.0
        worst, _ = specials(pair.at(np.array([element.position for element in tally.worst])), pair)
        mildest = 0.4 * float(self._relative(worst).max()) or math.inf
        self.mild = mildest < 2 * self.eps
        """Even the worst elements are hardly beyond rounding."""
        self._cut = min(mildest, 2 * self.eps)
        self._read_all()

    def choose(self, among: int, most: int) -> np.ndarray:
        """Returns up to `most` numbers below `among`, in order."""
        if among <= most:
            return np.arange(among)
        return np.unique(self.rng.integers(0, among, most))

    def at(self, positions: np.ndarray) -> Sample:
        block, stray = specials(self.pair.at(positions), self.pair)
        wrong = stray | self._beyond_rounding(block)
        telling = wrong | (np.abs(block.expected) > 0.05 * self.typical)
        relative = self._relative(block).astype(np.float64)
        return Sample(_real(block.actual), _real(block.expected), relative, stray, wrong, telling)

    @cached_property
    def sample(self) -> Sample:
        """These elements are drawn evenly from the whole output."""
        return self.at(self._everywhere)

    @cached_property
    def faults(self) -> Sample:
        """These elements are drawn evenly from the wrong ones."""
        return self.at(self.positions)

    def noise(self, *values: np.ndarray) -> np.ndarray:
        """Returns how far a sound kernel may stray in working with these values."""
        return np.asarray(self.eps * sum(np.abs(v) for v in values) + self.grain)

    def error_map(self) -> dict[str, Any]:
        """Returns the output as a matrix in cells, each a digit from 0 for no wrong element to
        9.
        """
        heights, widths = (
            np.diff(-(-np.arange(cells + 1) * length // cells))
            for cells, length in zip(self._cells.shape, self.matrix, strict=True)
        )
        digits = np.ceil(8 * self._cells / np.outer(heights, widths)).astype(int)
        digits[self._cells == np.outer(heights, widths)] = 9
        return {
            "shape": list(self.pair.shape),
            "rows": self.matrix[0],
            "columns": self.matrix[1],
            "wrong": self.wrong,
            "cells": ["".join(map(str, row)) for row in digits],
        }

    @property
    def matrix(self) -> tuple[int, int]:
        """Columns are the last axis, and rows all the others."""
        return self.elements // self.shape[-1], self.shape[-1]

    def _relative(self, block: Block) -> np.ndarray:
        relative: np.ndarray = block.error / (np.abs(block.expected) + self.typical)
        return relative

    def _beyond_rounding(self, block: Block) -> np.ndarray:
        rounding = self._rounding * np.abs(block.expected) + self.grain
        wrong: np.ndarray = (self._relative(block) > self._cut) & (block.error > rounding)
        return wrong

    def _read_all(self) -> None:
        rows, columns = self.matrix
        self._cells = np.zeros((min(rows, _MAP_ROWS), min(columns, _MAP_COLUMNS)), np.int64)
        height, width = self._cells.shape
        self.wrong = self.nonzero = self.nans = self.infs = 0
        """`nans` and `infs` count those that the reference does not have."""
        kept, rate, start = np.empty(0, np.int64), 1.0, 0
        for raw in self.pair.blocks(BLOCK // 2):  # It needs more temporaries than a scan does.
            self.nonzero += int(np.count_nonzero(raw.actual != 0))
            if np.isfinite(raw.error.max()):
                wrong = self._beyond_rounding(raw)
            else:
                block, stray = specials(raw, self.pair)
                wrong = stray | self._beyond_rounding(block)
                self.nans += int(np.sum(stray & np.isnan(raw.actual)))
                self.infs += int(np.sum(stray & np.isinf(raw.actual) & ~np.isnan(raw.actual)))
            found = np.flatnonzero(wrong) + start
            start += wrong.size
            self.wrong += found.size
            row, column = np.divmod(found, columns)
            cell = row * height // rows * width + column * width // columns
            self._cells += np.bincount(cell, minlength=height * width).reshape(height, width)
            kept = np.concatenate([kept, self._thinned(found, rate)])
            while kept.size > _SAMPLE:
                kept, rate = self._thinned(kept, 0.5), rate / 2
        self.positions = kept
        """The positions of the wrong elements, or of an even sample of them."""

    def _thinned(self, positions: np.ndarray, rate: float) -> np.ndarray:
        return positions if rate == 1 else positions[self.rng.random(positions.size) < rate]


def _resolution(dtype: torch.dtype, exact: bool) -> tuple[float, float]:
    if is_integer(dtype):
        return 0.0, 0.0 if exact else 1.0
    if dtype == HIFLOAT8:
        return 2.0**-3, 2.0**-22
    info = torch.finfo(dtype)
    return info.eps, info.tiny * info.eps / 2


def _real(values: np.ndarray) -> np.ndarray:
    """Projects complex numbers onto a slanted line, on which factors and offsets still show."""
    return np.asarray(
        values.real + 0.618 * values.imag if values.dtype.kind == "c" else values, np.float64
    )
