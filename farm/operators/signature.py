"""The combinations of dtype and format that an operator accepts."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from farm.cases.specs import DType, MemoryFormat

F16, BF16, F32 = DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32
I8, I16, I32, I64 = DType.INT8, DType.INT16, DType.INT32, DType.INT64
U8, U32, U64, BOOL = DType.UINT8, DType.UINT32, DType.UINT64, DType.BOOL


class SignatureSlot(NamedTuple):
    dtype: DType
    format: MemoryFormat = MemoryFormat.ND
    optional: bool = False
    """The tensor may be empty."""


def nz(dtype: DType) -> SignatureSlot:
    return SignatureSlot(dtype, MemoryFormat.FRACTAL_NZ)


def optional(dtype: DType) -> SignatureSlot:
    return SignatureSlot(dtype, optional=True)


class Signature(NamedTuple):
    inputs: tuple[SignatureSlot, ...]
    outputs: tuple[SignatureSlot, ...] = ()

    def gives(self, *outputs: DType | SignatureSlot) -> Signature:
        return Signature(self.inputs, _slots(outputs))


def takes(*inputs: DType | SignatureSlot) -> Signature:
    """Reads as `takes(F16, nz(F16)).gives(F16)`."""
    return Signature(_slots(inputs))


@cache
def _slots(items: tuple[DType | SignatureSlot, ...]) -> tuple[SignatureSlot, ...]:
    return tuple(item if isinstance(item, SignatureSlot) else SignatureSlot(item) for item in items)
