"""The combinations of dtype and format that an operator accepts."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from farm.cases.specs import DType, Format

F16, BF16, F32 = DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32
I8, I16, I32, I64 = DType.INT8, DType.INT16, DType.INT32, DType.INT64
U8, U32, U64, BOOL = DType.UINT8, DType.UINT32, DType.UINT64, DType.BOOL


class Slot(NamedTuple):
    dtype: DType
    format: Format = Format.ND
    optional: bool = False
    """The tensor may be empty."""


def nz(dtype: DType) -> Slot:
    return Slot(dtype, Format.FRACTAL_NZ)


def optional(dtype: DType) -> Slot:
    return Slot(dtype, optional=True)


class Signature(NamedTuple):
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...] = ()

    def gives(self, *outputs: DType | Slot) -> Signature:
        return Signature(self.inputs, _slots(outputs))


def takes(*inputs: DType | Slot) -> Signature:
    """Reads as `takes(F16, nz(F16)).gives(F16)`."""
    return Signature(_slots(inputs))


@cache
def _slots(items: tuple[DType | Slot, ...]) -> tuple[Slot, ...]:
    return tuple(item if isinstance(item, Slot) else Slot(item) for item in items)
