"""The wider dtypes in which a reference is computed."""

from collections.abc import Sequence

import torch


def promoted(dtype: torch.dtype, among: Sequence[torch.dtype]) -> torch.dtype:
    """Goes one step up from the widest float of `among`, as most APIs want floats alike."""
    double = any(
        d in (torch.float32, torch.float64, torch.complex64, torch.complex128) for d in among
    )
    wide = torch.float64 if double else torch.float32
    return wide.to_complex() if dtype.is_complex else wide if dtype.is_floating_point else dtype
