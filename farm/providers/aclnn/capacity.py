"""The operators whose outputs' sizes depend on the data. They must be given the largest ones."""

import math
from collections.abc import Sequence

import torch

from farm.cases.specs import Shape


def largest_shape(api: str, inputs: Sequence[Shape], dim: int | None, output: int) -> Shape | None:
    """Returns the shape that torch_npu allocates, or None if the reference's shape is right."""
    shape = inputs[0] if inputs else ()
    count = math.prod(shape)
    if api == "aclnnNonzero":
        return (count, len(shape))
    if api == "aclnnNonzeroV2":
        return (len(shape), count)
    if api == "aclnnMaskedSelect":
        return (math.prod(torch.broadcast_shapes(*inputs)),)
    if api in ("aclnnUnique", "aclnnUnique2", "aclnnUniqueConsecutive", "aclnnUniqueDim"):
        if dim is not None and -len(shape) <= dim < len(shape):
            return (shape[dim],) if output else shape
        return None if output == 1 else (count,)
    return None
