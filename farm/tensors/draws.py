"""Seeded data whose bits are the same on every platform, SoC and night.

Floats are scaled from a generator's raw bits by single IEEE operations, which no compiler can
fuse. Everything else comes from `RandomState`, whose streams NumPy promises never to change.
"""

import hashlib
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random.bit_generator import ISeedSequence
from torch import Tensor

from farm.cases.specs import Shape
from farm.tensors.dtypes import HIFLOAT8, cast

VERSION = 1
"""Raise it when a seed starts to give other bits: error history then starts afresh."""

_UNIT = np.float32(2.0**-24)
_BLOCK = 1 << 16
"""This many elements are made at a time, few enough to stay in the cache. The bits depend on it."""


class _Digest(ISeedSequence):
    """Seeds a generator from a hash. NumPy's own mixing would cost more than a small tensor."""

    def __init__(self, text: str) -> None:
        self._bytes = hashlib.sha256(text.encode()).digest()

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.frombuffer(self._bytes, dtype, n_words)


class Draws:
    """One stream of random data, fixed by its labels: the seed, the case id and so on."""

    def __init__(self, *labels: object) -> None:
        self._labels = labels

    def fork(self, *labels: object) -> "Draws":
        """Returns an independent stream. What is drawn from one never shifts the other."""
        return Draws(*self._labels, *labels)

    @cached_property
    def _bits(self) -> np.random.SFC64:
        return np.random.SFC64(_Digest(repr(self._labels)))  # type: ignore[arg-type]

    @cached_property
    def rng(self) -> np.random.RandomState:
        """Returns a generator for integers, choices and permutations."""
        return np.random.RandomState(self._bits)

    @np.errstate(all="ignore")
    def uniform(
        self, shape: Shape, low: float = 0, high: float = 1, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Computes `low + (high - low) * U[0,1)` in float32, and then casts it.

        Integers truncate toward zero.
        """
        if dtype == HIFLOAT8:
            return cast(self.uniform(shape, low, high), dtype)
        count = math.prod(shape)
        span, start = np.float32(high - low), np.float32(low)

        def scaled(words: np.ndarray) -> Tensor:
            words >>= 8
            values = words.view(np.int32).astype(np.float32)
            values *= _UNIT
            values *= span
            values += start
            return _castable(values, dtype)

        if count <= _BLOCK:
            return scaled(self._words(count).reshape(shape)).to(dtype)
        out = torch.empty(shape, dtype=dtype)
        for part, words in zip(out.view(-1).split(_BLOCK), self._blocks(count), strict=True):
            part.copy_(scaled(words))
        return out

    def _words(self, count: int) -> np.ndarray:
        return self._bits.random_raw((count + 1) // 2).view(np.uint32)[:count]

    def _blocks(self, count: int) -> Iterator[np.ndarray]:
        """Multiplies one block of odd words by a new odd word for each block, modulo 2^32.

        That costs a fraction of the generator's time. Any three of the products are still
        independent and uniform, as is a whole block, and one place across all the blocks.
        """
        first = self._words(_BLOCK) | 1
        for index, factor in enumerate(self._words(-(-count // _BLOCK)) | 1):
            yield first[: count - index * _BLOCK] * factor

    def normal(
        self, shape: Shape, low: float, high: float, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """The values are centred in the range and cut off at its ends, which lie three
        deviations out.
        """
        values = self.rng.standard_normal(math.prod(shape))
        while (outside := np.flatnonzero(np.abs(values) > 3)).size:
            values[outside] = self.rng.standard_normal(outside.size)
        with np.errstate(all="ignore"):
            scaled = (values * ((high - low) / 6) + (low + high) / 2).astype(np.float32)
            return cast(_castable(scaled, dtype), dtype).view(shape)

    def unit(self, count: int, distribution: str) -> np.ndarray:
        """Returns float64 values from 0 to 1, which are `uniform` or `normal`."""
        if distribution == "normal":
            return self.normal((count,), 0, 1, torch.float64).numpy()
        return self.rng.random_sample(count)

    def integers(
        self, shape: Shape, low: int, high: int, dtype: torch.dtype = torch.int32
    ) -> Tensor:
        """The values are uniform in `[low, high)`. Where that is empty, they are `low`."""
        values = self.rng.randint(low, max(high, low + 1), math.prod(shape), dtype=np.int64)
        return torch.from_numpy(values).to(dtype).view(shape)

    def permutation(self, length: int, dtype: torch.dtype = torch.int32) -> Tensor:
        return torch.from_numpy(self.rng.permutation(length)).to(dtype)


def _castable(values: np.ndarray, dtype: torch.dtype) -> Tensor:
    """A float outside an integer's range converts differently on each CPU; an int64 just wraps."""
    if dtype.is_floating_point or dtype.is_complex or dtype in (torch.bool, HIFLOAT8):
        return torch.from_numpy(values)
    return torch.as_tensor(np.nan_to_num(values).clip(-(2.0**62), 2.0**62).astype(np.int64))
