"""A call described argument by argument, for a provider that binds it to a signature itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from farm.cases.specs import Shape


@dataclass(frozen=True)
class InputTensor:
    """Stands for one of the tensors that the kernel is given."""

    index: int
    shape: Shape
    layout: str | None = None
    """The name of an ACL format, if the case states one."""
    written: bool = False
    """The case itself says that the tensor is an output."""


@dataclass(frozen=True)
class OutputTensor:
    """One of the results that the reference has."""

    shape: Shape
    dtype: torch.dtype
    narrower: torch.dtype | None = None
    """The operator's own dtype may be this one, since some references widen their results."""
    layout: str | None = None


class Argument(NamedTuple):
    name: str
    """Empty if the case gives none. It need not be the parameter's name."""
    value: Any
    """An InputTensor, a plain value, None, or a list of these."""
    dtypes: Sequence[torch.dtype] = ()
    """The dtype of each number in it, if the case states them."""


class DescribedCall(NamedTuple):
    arguments: Sequence[Argument]
    results: Sequence[OutputTensor | None] = ()
    """They are in the order of the outputs. A None is an optional output that is left out."""
