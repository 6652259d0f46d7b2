"""ACL's wrappers for tensors, scalars and lists, and its error messages."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_int64, c_uint64, c_void_p
from typing import Any

import torch
from torch import Tensor

from farm.cases.specs import Shape
from farm.errors import FarmError, RuntimeFault, Unsupported
from farm.providers.aclnn import values
from farm.providers.aclnn.libraries import Installation

_DIMS = POINTER(c_int64)
_TENSOR_ARGUMENTS = (_DIMS, c_uint64, c_int32, _DIMS, c_int64, c_int32, _DIMS, c_uint64, c_void_p)
_KINDS = ("Tensor", "Scalar", "IntArray", "FloatArray", "BoolArray", "TensorList", "ScalarList")
_NUMBER_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.cdouble}


class AclRuntime:
    def __init__(self, installation: Installation) -> None:
        try:
            base, acl = installation.load("libnnopbase.so"), installation.load("libascendcl.so")
            own = {"Tensor": _TENSOR_ARGUMENTS, "Scalar": (c_void_p, c_int32)}
            self.create = {
                kind: _typed(
                    base[f"aclCreate{kind}"], c_void_p, *own.get(kind, (c_void_p, c_uint64))
                )
                for kind in _KINDS
            }
            self.destroy = {k: _typed(base[f"aclDestroy{k}"], c_int32, c_void_p) for k in _KINDS}
            self._view_shape = _typed(
                base["aclGetViewShape"], c_int32, c_void_p, POINTER(_DIMS), POINTER(c_uint64)
            )
            self._delete_array = _typed(base["_ZdaPv"], None, c_void_p)  # C++'s `delete[]`.
            self._message = _typed(acl["aclGetRecentErrMsg"], ctypes.c_char_p)
        except (OSError, AttributeError) as error:
            raise FarmError(f"provider aclnn cannot load CANN's libraries: {error}") from error

    def view_shape(self, wrapper: int) -> Shape:
        dims, rank = _DIMS(), c_uint64()
        if status := self._view_shape(wrapper, ctypes.byref(dims), ctypes.byref(rank)):
            raise RuntimeFault(f"aclGetViewShape returned {status}")
        shape = tuple(dims[axis] for axis in range(rank.value))
        self._delete_array(dims)
        return shape

    def message(self) -> str:
        """Returns CANN's words for the last error of this thread."""
        return " ".join((self._message() or b"").decode(errors="replace").split())


class Wrappers:
    """The wrappers of one call. `close` destroys each of them exactly once."""

    def __init__(self, runtime: AclRuntime) -> None:
        self._runtime = runtime
        self._owned: dict[int, str] = {}

    def close(self) -> None:
        while self._owned:
            wrapper, kind = self._owned.popitem()
            self._runtime.destroy[kind](wrapper)

    def tensor(self, tensor: Tensor, layout: str | None) -> int:
        """As in torch_npu, the address is the storage's, and the storage has one dimension."""
        storage, rank = tensor.untyped_storage(), tensor.dim()
        return self._made(
            "Tensor",
            (c_int64 * rank)(*tensor.shape),
            rank,
            values.dtype_code(tensor.dtype),
            (c_int64 * rank)(*tensor.stride()),
            tensor.storage_offset(),
            values.format_code(layout, rank),
            (c_int64 * 1)(storage.nbytes() // tensor.itemsize),
            1,
            storage.data_ptr(),
        )

    def scalar(self, value: Any, dtype: torch.dtype | None) -> int:
        """If the stated dtype cannot hold the value, as after an edit, a wide one is used."""
        own = _NUMBER_DTYPES[type(value)]
        try:
            held = torch.tensor(value, dtype=own)
        except (RuntimeError, ValueError, OverflowError):
            raise Unsupported(f"no aclScalar holds {value}") from None
        if dtype and (dtype.is_complex or not own.is_complex):
            narrowed = held.to(dtype)
            held = narrowed if narrowed.item() == value or value != value else held
        return self._made("Scalar", held.data_ptr(), values.dtype_code(held.dtype))

    def array(self, c_type: str, items: Sequence[Any]) -> int:
        element = values.ARRAYS[c_type]
        data = (values.PLAIN[element] * len(items))(*(values.as_c(each, element) for each in items))
        return self._made(c_type[3:-1], data, len(items))

    def list(self, c_type: str, members: Sequence[int | None]) -> int:
        """Destroying a list destroys its members, so the list takes them over."""
        wrapper = self._made(c_type[3:-1], (c_void_p * len(members))(*members), len(members))
        for member in filter(None, members):
            del self._owned[member]
        return wrapper

    def _made(self, kind: str, *arguments: Any) -> int:
        wrapper: int | None = self._runtime.create[kind](*arguments)
        if not wrapper:
            raise RuntimeFault(f"aclCreate{kind} returned null. {self._runtime.message()}")
        self._owned[wrapper] = kind
        return wrapper


def _typed(function: Any, result: Any, *arguments: Any) -> Any:
    """Without declared types, ctypes cuts pointers to 32 bits."""
    function.restype, function.argtypes = result, arguments
    return function
