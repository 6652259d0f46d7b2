"""Seeded data whose bits are the same on every platform, SoC and night.

Floats are scaled from a generator's raw bits by single IEEE operations, which no compiler can
fuse. Everything else comes from `RandomState`, whose streams NumPy promises never to change.
"""

import hashlib
import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from farm.cases.specs import Shape
from farm.tensors.dtypes import HIFLOAT8, cast

VERSION = 1
"""Raise it when a seed starts to give other bits: error history then starts afresh."""

_BLOCK = 1 << 16
"""Elements scaled at a time, few enough to stay in the cache."""


class Draws:
    """One stream of random data, fixed by its labels: the seed, the case id and so on."""

    def __init__(self, *labels: object) -> None:
        self._labels = labels

    def fork(self, *labels: object) -> "Draws":
        """An independent stream. What is drawn from one never shifts the other."""
        return Draws(*self._labels, *labels)

    @cached_property
    def _bits(self) -> np.random.SFC64:
        digest = hashlib.sha256(repr(self._labels).encode()).digest()
        return np.random.SFC64(np.frombuffer(digest, "<u4"))

    @cached_property
    def rng(self) -> np.random.RandomState:
        """For integers, choices and permutations."""
        return np.random.RandomState(self._bits)

    def uniform(
        self, shape: Shape, low: float = 0, high: float = 1, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """`low + (high - low) * U[0,1)` in float32, then cast. Integers truncate toward zero."""
        if dtype == HIFLOAT8:
            return cast(self.uniform(shape, low, high), dtype)
        out = torch.empty(math.prod(shape), dtype=dtype)
        with np.errstate(all="ignore"):
            span, start = np.float32(high - low), np.float32(low)
            for begin in range(0, out.numel(), _BLOCK):
                count = min(_BLOCK, out.numel() - begin)
                words = self._bits.random_raw((count + 1) // 2).view(np.uint32)[:count]
                words >>= 8
                values = words.view(np.int32).astype(np.float32)
                values *= np.float32(2.0**-24)
                values *= span
                values += start
                out[begin : begin + count] = _castable(values, dtype)
        return out.view(shape)

    def normal(
        self, shape: Shape, low: float, high: float, dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Centred in the range and cut off at its ends, which lie three deviations out."""
        values = self.rng.standard_normal(math.prod(shape))
        while (outside := np.flatnonzero(np.abs(values) > 3)).size:
            values[outside] = self.rng.standard_normal(outside.size)
        with np.errstate(all="ignore"):
            scaled = (values * ((high - low) / 6) + (low + high) / 2).astype(np.float32)
            return cast(_castable(scaled, dtype), dtype).view(shape)

    def integers(
        self, shape: Shape, low: int, high: int, dtype: torch.dtype = torch.int32
    ) -> Tensor:
        """Uniform in `[low, high)`; `low` itself where that is empty."""
        values = self.rng.randint(low, max(high, low + 1), math.prod(shape), dtype=np.int64)
        return torch.from_numpy(values).to(dtype).view(shape)

    def permutation(self, length: int, dtype: torch.dtype = torch.int32) -> Tensor:
        return torch.from_numpy(self.rng.permutation(length)).to(dtype)


def _castable(values: np.ndarray, dtype: torch.dtype) -> Tensor:
    """A float outside an integer's range converts differently on each CPU; an int64 just wraps."""
    if dtype.is_floating_point or dtype.is_complex or dtype in (torch.bool, HIFLOAT8):
        return torch.from_numpy(values)
    return torch.from_numpy(np.nan_to_num(values).clip(-(2.0**62), 2.0**62).astype(np.int64))
