"""`custom_ops_lib` as `ModelNew` sees it: the library that was just built, under observation."""

import ctypes
import importlib.util
import numbers
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor

from farm.errors import FarmError
from farm.formats.custom.evaluation.models import tensors
from farm.tensors.dtypes import same_bits

NAME = "custom_ops_lib"


class Library(ModuleType):
    """This takes the library's place in `sys.modules`, so that no other module of that name can
    be imported.
    """

    def __init__(self, path: Path, *, is_extension: bool) -> None:
        super().__init__(NAME)
        self._corrupting = False
        self._real = _extension(path) if is_extension else _CFunctions(path)
        sys.modules[NAME] = self

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._real, name)
        if name.startswith("__") or isinstance(member, type) or not callable(member):
            return member

        def call(*args: Any, **kwargs: Any) -> Any:
            return _corrupted(member, args, kwargs) if self._corrupting else member(*args, **kwargs)

        setattr(self, name, call)
        return call

    def corrupt(self) -> None:
        """From now on, every element that a kernel produces is replaced with a wrong one."""
        self._corrupting = True


def _corrupted(kernel: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    before = [(tensor, tensor.to("cpu", copy=True)) for tensor in tensors((args, kwargs))]
    result = kernel(*args, **kwargs)
    written = [tensor for tensor, was in before if not same_bits(tensor.cpu(), was)]
    for tensor in {id(tensor): tensor for tensor in (*written, *tensors(result))}.values():
        tensor.copy_(tensor == 0)
    return result


def _extension(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(NAME, path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class _CFunctions:
    """A tensor is passed as its address, an int as `int64_t` and a float as `double`."""

    def __init__(self, path: Path) -> None:
        self._library = ctypes.CDLL(str(path))

    def __getattr__(self, name: str) -> Callable[..., None]:
        try:
            function = self._library[name]
        except AttributeError:
            raise AttributeError(f'the kernel has no extern "C" function {name}') from None
        function.restype = None
        return lambda *args: function(*map(_c_value, args))


def _c_value(value: object) -> object:
    if isinstance(value, Tensor):
        return ctypes.c_void_p(value.data_ptr())
    if isinstance(value, numbers.Integral):
        return ctypes.c_int64(int(value))
    if isinstance(value, float):
        return ctypes.c_double(value)
    if value is None:
        return None
    raise FarmError(f"a C++ kernel takes tensors, ints and floats, not {type(value).__name__}")
