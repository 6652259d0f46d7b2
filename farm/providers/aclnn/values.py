"""Which values each C type takes, and ACL's numbers for dtypes and formats."""

import ctypes
from typing import Any

import torch

from farm.cases.specs import DType, MemoryFormat
from farm.errors import Unsupported
from farm.providers.aclnn.headers import SCALAR, SCALARS, TENSOR, TENSORS
from farm.providers.described import InputTensor
from farm.tensors.dtypes import dtype_name

PLAIN: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "char*": ctypes.c_char_p,
    "int": ctypes.c_int32,
    "aclDataType": ctypes.c_int32,
    "size_t": ctypes.c_size_t,
    **{
        f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}
ARRAYS = {"aclIntArray*": "int64_t", "aclFloatArray*": "float", "aclBoolArray*": "bool"}
_LISTS = ARRAYS | {TENSORS: TENSOR, SCALARS: SCALAR}

_FURTHER_DTYPES = {"complex32": 33, "float8_e8m0fnu": 37}
_BY_RANK = {3: "NCL", 4: "NCHW", 5: "NCDHW"}
_RANKS = {"NC": 2, "NCL": 3, "NCHW": 4, "NHWC": 4, "HWCN": 4, "NCDHW": 5, "NDHWC": 5}
FORMAT_CODES = {"NC": 35, "NCL": 47} | {each.name: each.value for each in MemoryFormat}
BASE_LAYOUTS = frozenset({"ND", *_RANKS})
"""They only name a tensor's axes. Every other format also changes where the elements lie."""


def is_known(c_type: str) -> bool:
    return c_type in (TENSOR, SCALAR, *PLAIN, *_LISTS)


def fits(value: Any, c_type: str) -> bool:
    """Whether the C type holds the value without changing its meaning."""
    if value is None:
        return c_type.endswith("*")
    if c_type in _LISTS:
        may_hold_none = c_type == TENSORS
        return isinstance(value, list) and all(
            (item is not None or may_hold_none) and fits(item, _LISTS[c_type]) for item in value
        )
    if c_type == TENSOR:
        return isinstance(value, InputTensor)
    if c_type == SCALAR:
        return isinstance(value, int | float | complex)
    if c_type == "char*":
        return isinstance(value, str)
    if isinstance(value, torch.dtype):
        return c_type == "aclDataType" or "int" in c_type
    if not isinstance(value, int | float):
        return False
    if c_type in ("float", "double"):
        return True
    return value % 1 == 0 and bool(PLAIN[c_type](int(value)).value == value)


def as_c(value: Any, c_type: str) -> Any:
    """Converts a value that fits one of the plain types."""
    if isinstance(value, torch.dtype):
        value = dtype_code(value)
    if c_type == "char*":
        return ctypes.c_char_p(None if value is None else value.encode(errors="replace"))
    return PLAIN[c_type](value if c_type in ("float", "double") else int(value))


def dtype_code(dtype: torch.dtype) -> int:
    name = dtype_name(dtype)
    try:
        return _FURTHER_DTYPES.get(name) or DType(name).code
    except ValueError:
        raise Unsupported(f"ACL has no dtype {name}") from None


def format_code(layout: str | None, rank: int) -> int:
    """A stated format holds if it suits the rank. Otherwise the rank decides, as in torch_npu."""
    if layout is None or (layout != "ND" and _RANKS.get(layout) != rank):
        layout = _BY_RANK.get(rank, "ND")
    return FORMAT_CODES[layout]
