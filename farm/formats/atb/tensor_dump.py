"""Tensors in ATB's `.bin` dump format."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from farm.cases.specs import DType, MemoryFormat, TensorSpec
from farm.formats.atb.tensor_file import format_header, read_header
from farm.tensors.dtypes import dtype_name, raw_bytes, torch_dtype


def load(path: Path) -> Tensor:
    header = read_header(path)
    tensor = torch.empty(header.spec.shape, dtype=torch_dtype(header.spec.dtype))
    raw_bytes(tensor).numpy()[:] = np.fromfile(path, np.uint8, offset=header.offset)
    return tensor


def dumps(tensor: Tensor, memory_format: MemoryFormat = MemoryFormat.ND) -> bytes:
    spec = TensorSpec(DType(dtype_name(tensor.dtype)), tuple(tensor.shape), memory_format)
    return format_header(spec) + raw_bytes(tensor).numpy().tobytes()
