"""Tensors that users bring: NumPy's and torch's files, ATB's dumps, and raw elements."""

import math
import pickle
import re
import tokenize
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from farm import limits
from farm.cases.specs import DType, Shape
from farm.errors import FarmError, Unsupported
from farm.formats.atb import tensor_dump
from farm.precision.pairs import is_dense
from farm.registry import unknown
from farm.tensors.dtypes import HIFLOAT8, cast, dtype_name, torch_dtype

_DUMP_NAME = re.compile(r"_\d+_(\w+?)_shape_(\d+(?:x\d+)*|scalar)$")
"""This matches the names that `--dump` gives its files."""
_ATB_HEADER = re.compile(rb"\A(?:[$\w.]+=[ -~]*\r?\n)+\$End")


@dataclass(frozen=True)
class TensorFile:
    path: Path
    data: Tensor
    """A raw file's bytes, until it is given a dtype."""
    raw: bool
    dtype: torch.dtype | None
    shape: Shape | None
    """The dtype and the shape are known only if the file or its name gives them."""

    def tensor(self, dtype: torch.dtype | None, shape: Shape | None) -> Tensor:
        if dtype is None:
            raise FarmError(f"{self.path} holds raw elements; give their type with --dtype")
        tensor = self._viewed(dtype) if self.raw else self._narrowed(dtype)
        if shape is not None and math.prod(shape) != tensor.numel():
            raise FarmError(
                f"{self.path} holds {tensor.numel():,} elements of {dtype_name(dtype)}, but the "
                f"shape {list(shape)} has {math.prod(shape):,}; "
                "check --shape, --dtype and --expected-dtype"
            )
        return tensor if shape is None else tensor.reshape(shape)

    def _viewed(self, dtype: torch.dtype) -> Tensor:
        if self.data.numel() % dtype.itemsize:
            raise FarmError(
                f"{self.path}: {self.data.numel():,} bytes are no whole number of "
                f"{dtype_name(dtype)} elements"
            )
        return self.data.view(dtype)

    def _narrowed(self, dtype: torch.dtype) -> Tensor:
        """NumPy has no bfloat16, so people save it widened, or as its bits in an integer."""
        held = self.data.dtype
        if dtype == held:
            return self.data
        is_float = dtype.is_floating_point or dtype == HIFLOAT8
        if is_float and "int" in dtype_name(held) and held.itemsize == dtype.itemsize:
            return self.data.view(dtype)
        narrowed = cast(self.data, dtype)
        if not (self.data.isnan() | (cast(narrowed, held) == self.data)).all():
            raise FarmError(
                f"{self.path} holds {dtype_name(held)} values that are no {dtype_name(dtype)}"
            )
        return narrowed


def dtype_named(name: str) -> torch.dtype:
    try:
        dtype = DType.named(name.removeprefix("torch."))
        return getattr(torch, dtype.value, None) or torch_dtype(dtype)
    except (ValueError, Unsupported):
        known = [d.value for d in DType if d not in (DType.STRING, DType.UNDEFINED)]
        raise unknown("dtype", name, known) from None


def read(path: Path) -> TensorFile:
    """Chooses a reader by the first bytes of the file. Nothing in the file is ever run."""
    if not path.is_file():
        raise FarmError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if path.stat().st_size > limits.TENSOR_FILE_BYTES:
        raise FarmError(f"{path}: larger than the limit of {limits.TENSOR_FILE_BYTES >> 30} GiB")
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if not start:
        raise FarmError(f"{path}: the file is empty")
    suffix, raw = path.suffix.lower(), False
    if suffix == ".npy" or start.startswith(np.lib.format.MAGIC_PREFIX):
        data, raw, shape = _npy(path)
    elif suffix in (".pt", ".pth") or zipfile.is_zipfile(path):
        data = _pt(path)
        shape = tuple(data.shape)
    elif _ATB_HEADER.match(start):
        data = tensor_dump.load(path)
        shape = tuple(data.shape)
    elif suffix in (".txt", ".csv", ".json", ".xlsx"):
        raise FarmError(f"{path}: tensors are read from .npy, .pt and .bin files")
    else:
        data, raw, shape = torch.from_numpy(np.memmap(path, np.uint8, "c")), True, None
    if not data.numel():
        raise FarmError(f"{path}: the tensor has no elements")
    dtype = None if raw else data.dtype
    if named := _DUMP_NAME.search(path.stem):
        dtype = dtype_named(named[1])
        shape = shape or tuple(map(int, re.findall(r"\d+", named[2])))
    return TensorFile(path, data, raw, dtype, shape)


def _npy(path: Path) -> tuple[Tensor, bool, Shape]:
    try:
        array = np.lib.format.open_memmap(path, "c")
        if array.dtype.kind == "V" and not array.dtype.names:  # As ml_dtypes' types are saved.
            return (
                torch.from_numpy(np.ascontiguousarray(array).view(np.uint8).ravel()),
                True,
                array.shape,
            )
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        return torch.from_numpy(native), False, array.shape
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        cause = str(error).partition(". ")[0][:200]
        raise FarmError(f"{path}: not a .npy file of numbers: {cause}") from None


def _pt(path: Path) -> Tensor:
    if not zipfile.is_zipfile(path):
        raise FarmError(f"{path}: not a file that torch.save has written since torch 1.6")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise FarmError(f"{path}: holds more than tensors, and is not loaded") from None
    except Exception as error:
        raise FarmError(f"{path}: not a file that torch.save has written, or damaged") from error
    items = list(content.values()) if isinstance(content, dict) else content
    tensor = items[0] if isinstance(items, list | tuple) and len(items) == 1 else items
    if not isinstance(tensor, Tensor) or not is_dense(tensor):
        raise FarmError(f"{path}: must hold exactly one dense tensor")
    return tensor.detach()
