"""Judging plain lists and tensors."""

import torch

from farm.outcome import Status
from farm.precision.judging import judge
from farm.precision.rule import Rule
from farm.tensors.dtypes import cast


def tensor(values, dtype):
    if isinstance(values, torch.Tensor):
        return values
    exact = dtype.is_complex or "int" in str(dtype) or dtype == torch.bool
    return (
        torch.tensor(values, dtype=dtype)
        if exact
        else cast(torch.tensor(values, dtype=torch.float64), dtype)
    )


def verdict(method, actual, expected, dtype=torch.float32, wide=None, third=None, **rule):
    """Also checks what holds of every verdict."""
    actual, expected = tensor(actual, dtype), tensor(expected, wide or dtype)
    outcome = judge(
        [actual],
        [expected],
        [Rule(method, **rule)],
        dtypes=[actual.dtype],
        third_party=None if third is None else [tensor(third, dtype)],
    )
    ratio = outcome.accuracy.error_ratio
    assert 0 <= ratio <= 1e30
    assert (ratio > 1) == (outcome.status is Status.FAILED)
    return outcome


def passes(*args, **keywords):
    return verdict(*args, **keywords).status is Status.PASSED
