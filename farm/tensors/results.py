"""What a reference or a kernel returns, as a flat list of tensors."""

import numpy as np
import torch
from torch import Tensor

from farm.tensors.dtypes import HIFLOAT8


def flattened(returned: object) -> list[Tensor]:
    """Numbers and arrays become tensors, and a None is left out."""
    return [tensor for tensor in with_gaps(returned) if tensor is not None]


def with_gaps(returned: object) -> list[Tensor | None]:
    """Works like `flattened`, but a None keeps its place."""
    if returned is None or isinstance(returned, Tensor):
        return [returned]
    if isinstance(returned, list | tuple):
        return [tensor for item in returned for tensor in with_gaps(item)]
    if isinstance(returned, np.ndarray | np.generic | int | float | complex):
        return [_of_array(np.array(returned))]
    raise TypeError(f"the result must consist of tensors, not of {type(returned).__name__}")


def _of_array(array: np.ndarray) -> Tensor:
    """`torch.from_numpy` refuses the dtypes that ml_dtypes and en_dtypes add to NumPy."""
    if array.dtype.type.__module__ == "numpy":
        return torch.from_numpy(array)
    name = array.dtype.name
    dtype = HIFLOAT8 if name == "hifloat8" else vars(torch).get(name)
    if dtype is None or "int" in name:  # Torch cannot hold it, so the values are widened.
        return torch.from_numpy(array.astype(np.int8 if "int" in name else np.float32))
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(dtype)
