"""ATB's element types in torch. Torch has no hifloat8, so its codes are held as `bits8`."""

import numpy as np
import torch
from torch import Tensor

from farm.cases.specs import DType
from farm.errors import Unsupported
from farm.tensors.hifloat8 import numpy_hifloat8

HIFLOAT8 = torch.bits8

_TORCH: dict[DType, torch.dtype] = {DType.HIFLOAT8: HIFLOAT8} | {
    dtype: getattr(torch, dtype.signed)
    for dtype in DType
    if dtype not in (DType.HIFLOAT8, DType.STRING, DType.UNDEFINED)
}


def torch_dtype(dtype: DType) -> torch.dtype:
    if dtype not in _TORCH:
        raise Unsupported(f"torch has no tensors of dtype {dtype}")
    return _TORCH[dtype]


def dtype_name(dtype: torch.dtype) -> str:
    return "hifloat8" if dtype == HIFLOAT8 else str(dtype).removeprefix("torch.")


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Works like `Tensor.to`, and also converts from or to hifloat8."""
    if tensor.dtype == dtype:
        return tensor
    if tensor.dtype == HIFLOAT8:
        codes = tensor.view(torch.uint8).cpu().numpy()
        values = np.asarray(codes.view(numpy_hifloat8()).astype(np.float32))
        return torch.from_numpy(values).to(tensor.device, dtype)
    if dtype == HIFLOAT8:
        codes = np.asarray(tensor.float().cpu().numpy().astype(numpy_hifloat8())).view(np.uint8)
        return torch.from_numpy(codes).to(tensor.device).view(HIFLOAT8)
    return tensor.to(dtype)


def raw_bytes(tensor: Tensor) -> Tensor:
    """Returns the elements in row-major order, as a flat uint8 tensor."""
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor.contiguous().as_strided((tensor.numel(),), (1,)).view(torch.uint8)


def same_bits(left: Tensor, right: Tensor) -> bool:
    """Both tensors must be on the host."""
    if (left.dtype, left.shape) != (right.dtype, right.shape):
        return False
    a, b = raw_bytes(left).numpy(), raw_bytes(right).numpy()
    word = np.uint64 if a.size % 8 == 0 else np.uint8
    return bool(np.array_equal(a.view(word), b.view(word)))


def total_bytes(*tensors: Tensor) -> int:
    return sum(tensor.numel() * tensor.itemsize for tensor in tensors)
