"""The steps that quantising operators share."""

import torch
from torch import Tensor

from farm.cases.specs import DType

_LARGEST = {
    DType.INT8: 127,
    DType.HIFLOAT8: 32768,
    DType.FLOAT8_E5M2: 57344,
    DType.FLOAT8_E4M3FN: 448,
}


def quantize(values: Tensor, dtype: DType = DType.INT8) -> Tensor:
    """Values saturate.

    Int8 is rounded half to even, and a float8 is left for the final cast to round.
    """
    if dtype is DType.INT8:
        return values.nan_to_num().round_().clamp_(-128, 127).to(torch.int8)
    return values.clamp(-_LARGEST[dtype], _LARGEST[dtype])


def quantize_rows(values: Tensor, dtype: DType = DType.INT8) -> list[Tensor]:
    """Quantises dynamically, and returns the codes and each row's scale.

    A row of zeros has scale 0.
    """
    scale = values.abs().amax(-1, keepdim=True) / _LARGEST[dtype]
    return [quantize(values / scale.masked_fill(scale == 0, 1), dtype), scale.squeeze(-1)]
