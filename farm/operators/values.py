"""Inputs whose values must be well formed: drawing them, and checking those that a row brings."""

from collections.abc import Sequence

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.errors import BadCell
from farm.operators import rules
from farm.operators.base import Operator
from farm.operators.checks import Refusal
from farm.tensors.draws import Draws
from farm.tensors.dtypes import torch_dtype

SPREAD = {0: (-100.0, 100.0)}
"""An example's ranges, where input 0 may be of integers, which -1..1 would leave all zero."""


def defined_if(holds: object, rule: str) -> None:
    """The library never looks at values.

    Where `rule` is broken, it reads or writes the wrong memory.
    """
    if not holds:
        raise BadCell("DataGenType", f"the result is defined only if {rule}; use `customize`")


def within(values: Tensor, low: int, high: int) -> bool:
    """Every value lies in `[low, high)`."""
    return bool(((values >= low) & (values < high)).all())


def distinct(values: Tensor) -> bool:
    return len(values.unique()) == values.numel()


def is_legal(op: Operator, inputs: Sequence[Input]) -> bool:
    """Stage I accepts the inputs as they are declared."""
    try:
        rules.infer(op, [tensor.spec for tensor in inputs])
    except Refusal:
        return False
    return True


def integers_for(tensor: Input, low: int, high: int, draws: Draws) -> Tensor:
    return draws.integers(tensor.spec.shape, low, high, torch_dtype(tensor.spec.dtype))


def uniform_for(tensor: Input, low: float, high: float, draws: Draws) -> Tensor:
    return draws.uniform(tensor.spec.shape, low, high, torch_dtype(tensor.spec.dtype))


def uneven_lengths(total: int, count: int, longest: int, draws: Draws) -> Tensor:
    """Returns `count` lengths, none above `longest`, that sum to `total`.

    None is 0 unless it must be.
    """
    shortest = int(total >= count)
    lengths = []
    for others in reversed(range(count)):
        low = max(shortest, total - others * longest)
        high = min(longest, total - others * shortest, 2 * total // (others + 1) + 1)
        lengths.append(int(draws.rng.randint(low, max(low, high) + 1)))
        total -= lengths[-1]
    return torch.tensor(lengths, dtype=torch.int32)
