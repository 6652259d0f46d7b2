"""Tensors described without data: element type, memory format and shape."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum

from farm.enums import StrEnum

Shape = tuple[int, ...]


class DType(StrEnum):
    """The element types that ATB knows, each with its size in bytes and its number in ACL."""

    itemsize: int
    code: int

    def __new__(cls, name: str, itemsize: int = 0, code: int = 0) -> DType:
        member = str.__new__(cls, name)
        member._value_, member.itemsize, member.code = name, itemsize, code
        return member

    UNDEFINED = "undefined", 1, -1
    FLOAT32 = "float32", 4, 0
    FLOAT16 = "float16", 2, 1
    INT8 = "int8", 1, 2
    INT32 = "int32", 4, 3
    UINT8 = "uint8", 1, 4
    INT16 = "int16", 2, 6
    UINT16 = "uint16", 2, 7
    UINT32 = "uint32", 4, 8
    INT64 = "int64", 8, 9
    UINT64 = "uint64", 8, 10
    FLOAT64 = "float64", 8, 11
    BOOL = "bool", 1, 12
    STRING = "string", 1, 13
    COMPLEX64 = "complex64", 8, 16
    COMPLEX128 = "complex128", 16, 17
    BFLOAT16 = "bfloat16", 2, 27
    HIFLOAT8 = "hifloat8", 1, 34
    FLOAT8_E5M2 = "float8_e5m2", 1, 35
    FLOAT8_E4M3FN = "float8_e4m3fn", 1, 36

    @classmethod
    def named(cls, name: str) -> DType:
        """Accepts the usual aliases, in any case. Raises ValueError for anything else."""
        return cls(_ALIASES.get(name.lower(), name.lower()))

    @classmethod
    def coded(cls, code: int) -> DType:
        for dtype in cls:
            if dtype.code == code:
                return dtype
        raise ValueError(f"no dtype has the number {code}")

    @property
    def signed(self) -> DType:
        """ATB's runner builds its unsigned tensors of 16 bits and more as signed ones."""
        return DType(self[1:]) if self.startswith("uint") and self.itemsize > 1 else self

    @property
    def atb_name(self) -> str:
        """Returns the only spelling that ATB's own runner reads."""
        return _ATB_NAMES.get(self.value, self.value)


_ATB_NAMES = {"float32": "float", "bfloat16": "bf16", "float64": "double"}
_ALIASES = {alias: name for name, alias in _ATB_NAMES.items()} | {
    "half": "float16",
    "fp16": "float16",
    "fp32": "float32",
    "char": "int8",
    "int": "int32",
    "long": "int64",
}


class MemoryFormat(IntEnum):
    """Memory formats, by their numbers in ACL."""

    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33


@dataclass(frozen=True, slots=True)
class TensorSpec:
    dtype: DType
    shape: Shape
    format: MemoryFormat = MemoryFormat.ND

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.elements * self.dtype.itemsize

    @property
    def empty(self) -> bool:
        """A zero dimension is how a row leaves out an optional input."""
        return 0 in self.shape

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"
