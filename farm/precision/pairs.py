"""An output beside its reference, read as NumPy values a block at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from farm.precision.comparison import BLOCK, Block
from farm.tensors.dtypes import HIFLOAT8, cast, dtype_name, same_bits

_LONG = (torch.int64, torch.uint64)


class Pair:
    """Tensors of one shape, on the host. With `rounds`, the reference is read rounded."""

    def __init__(
        self,
        actual: Tensor,
        expected: Tensor,
        third_party: Tensor | None = None,
        *,
        rounds: bool = False,
    ) -> None:
        self.dtype = actual.dtype
        self.shape = tuple(actual.shape)
        self.elements = math.prod(self.shape)
        self.rounds = rounds and expected.dtype != actual.dtype
        tensors = [actual, expected] if third_party is None else [actual, expected, third_party]
        self._dtypes = tuple([tensor.dtype for tensor in tensors])
        self._working = _working_dtype(self._dtypes)
        # Torch can neither copy nor index `bits8`.
        self._tensors = [t.view(torch.uint8) if t.dtype == HIFLOAT8 else t for t in tensors]

    def blocks(self, size: int) -> Iterator[Block]:
        """Yields the blocks in row-major order, with NaN and Inf still in them."""
        return map(self._block, slabs(self._tensors, size))

    def is_identical(self) -> bool:
        """Says whether the bits are equal, as those of moved data are.

        It stops at the first block that differs.
        """
        if self._dtypes[0] != self._dtypes[1]:
            return False
        return all(same_bits(*parts) for parts in slabs(self._tensors[:2], 4 * BLOCK))

    def at(self, positions: np.ndarray) -> Block:
        """Returns the elements at these row-major positions."""
        index = tuple(map(torch.from_numpy, np.unravel_index(positions, self.shape or (1,))))
        return self._block([_gather(torch.atleast_1d(tensor), index) for tensor in self._tensors])

    def index(self, position: int) -> tuple[int, ...]:
        index = []
        for length in reversed(self.shape):
            position, place = divmod(position, length)
            index.append(place)
        return tuple(reversed(index))

    def rounded(self, expected: np.ndarray) -> np.ndarray:
        """Rounds the values as the output's dtype would, except that integers do not wrap."""
        if is_integer(self.dtype):
            return expected if np.iscomplexobj(expected) else np.trunc(expected)
        if np.iscomplexobj(expected) and not self.dtype.is_complex:
            return expected
        wide = expected.astype(np.float64) if expected.dtype == np.longdouble else expected
        return cast(cast(torch.from_numpy(wide), self.dtype), self._working).numpy()

    def _block(self, parts: Sequence[Tensor]) -> Block:
        actual, expected, *others = map(self._values, parts, self._dtypes)
        if self.rounds:
            rounded = self.rounded(expected)
            saturates = self.dtype.itemsize == 1
            expected = np.where(np.isfinite(expected), rounded, expected) if saturates else rounded
        error = actual - expected
        error = np.abs(error) if self._working.is_complex else np.abs(error, out=error)
        return Block(actual, expected, error, *others)

    def _values(self, part: Tensor, dtype: torch.dtype) -> np.ndarray:
        if dtype == HIFLOAT8:
            part = part.view(HIFLOAT8)
        values = cast(part, self._working).numpy(force=True).ravel()
        if dtype in _LONG and np.abs(values).max() >= 2**53:
            # On x86-64 and aarch64 alike, this holds every 64-bit integer.
            return part.numpy().astype(np.longdouble).ravel()
        return values


def slabs(tensors: Sequence[Tensor], size: int = BLOCK) -> Iterator[Sequence[Tensor]]:
    """Yields views that cut tensors of one shape alike, in row-major order, whatever their
    strides.
    """
    elements = tensors[0].numel()
    if elements <= size:
        if elements:
            yield tensors
        return
    if all(tensor.is_contiguous() for tensor in tensors):
        tensors = [tensor.view(-1) for tensor in tensors]
    length = len(tensors[0])
    if rows := size // (elements // length):
        for start in range(0, length, rows):
            yield [tensor[start : start + rows] for tensor in tensors]
    else:
        for row in range(length):
            yield from slabs([tensor[row] for tensor in tensors], size)


def is_dense(tensor: Tensor) -> bool:
    """It holds each of its values, as they are."""
    special = tensor.is_nested or tensor.is_meta or tensor.is_quantized
    return tensor.layout == torch.strided and not special


def is_integer(dtype: torch.dtype) -> bool:
    return dtype_name(dtype).startswith(("int", "uint", "bool"))


def _gather(tensor: Tensor, index: tuple[Tensor, ...]) -> Tensor:
    """Torch indexes only some dtypes, but any can be viewed as one of those."""
    signed = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    if tensor.dtype.is_complex or tensor.is_neg():
        return tensor[index]
    return tensor.detach().view(signed[tensor.dtype.itemsize])[index].view(tensor.dtype)


@cache
def _working_dtype(dtypes: tuple[torch.dtype, ...]) -> torch.dtype:
    """Returns single precision where that holds every value, else double."""
    double = any(d.itemsize > (8 if d.is_complex else 2 if is_integer(d) else 4) for d in dtypes)
    if any(dtype.is_complex for dtype in dtypes):
        return torch.complex128 if double else torch.complex64
    return torch.float64 if double else torch.float32
