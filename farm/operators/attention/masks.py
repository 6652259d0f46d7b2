"""Attention masks: the many shapes in which they are stored, and what they add to the scores."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from farm.cases.specs import Shape, TensorSpec
from farm.operators.nz import BLOCK, from_nz
from farm.operators.values import defined_if
from farm.tensors.dtypes import torch_dtype

_ADDED = -10000.0
"""What a stored mask adds to the score of a hidden key."""
_HIDDEN = -3e38
"""What a kernel adds where a mask only flags the key."""


@dataclass(frozen=True)
class MaskLayout:
    heads: int
    alibi: bool
    """Each head has its own mask, which falls off with distance."""
    fractal: bool
    flags: bool = False
    """A hidden key is marked with 1."""

    def unfold(self, mask: Tensor) -> Tensor:
        """Returns the mask as `[sequences, heads, queries, keys]`, where either of the first two
        may be 1.
        """
        if self.fractal and mask.dim() == 4 and mask.shape[3] == BLOCK:
            mask = from_nz(mask)
        if mask.dim() != 3:
            return mask.reshape(*(1, 1, 1, *mask.shape)[-4:])
        per_head = self.alibi and len(mask) % self.heads == 0
        return mask.reshape(-1, self.heads if per_head else 1, *mask.shape[1:])

    def extent(self, shape: Shape) -> Shape:
        """Returns the unfolded shape."""
        return tuple(self.unfold(torch.empty(shape, device="meta")).shape)

    def check(self, mask: Tensor, sequences: int, queries: int, keys: int) -> None:
        batch, heads, rows, columns = self.extent(mask.shape)
        shared = (batch == 1 or batch >= sequences) and heads in (1, self.heads)
        defined_if(shared, "the mask serves every sequence and head")
        defined_if(rows >= queries and columns >= keys, "the mask covers each sequence")

    def bias(self, unfolded: Tensor, sequence: int, queries: slice, keys: int) -> Tensor:
        part = unfolded[sequence % len(unfolded), :, queries, :keys].float()
        return part.masked_fill(part > 0, _HIDDEN) if self.flags else part

    def make(self, spec: TensorSpec, hidden: Callable[[Shape], Tensor]) -> Tensor:
        """`hidden` is given the unfolded shape, and says which keys each query does not see."""
        places = self.unfold(torch.arange(spec.elements).view(spec.shape))
        _, heads, rows, columns = places.shape
        seen = torch.zeros(())
        if self.alibi:  # Slopes that are exact in any float, so every platform makes the same bits.
            slopes = 1 / (2 << torch.arange(heads) % 8)
            own = torch.arange(rows)[:, None] if rows == columns else columns - 1
            seen = slopes[:, None, None] * (torch.arange(columns) - own)
        mask = torch.empty(spec.elements)
        mask[places] = torch.where(hidden(places.shape), 1.0 if self.flags else _ADDED, seen)
        return mask.view(spec.shape).to(torch_dtype(spec.dtype))


def future(shape: Shape, window: int = 0) -> Tensor:
    """Query i does not see the keys after i, nor those that the window has left behind."""
    behind = torch.arange(shape[-2])[:, None] - torch.arange(shape[-1])
    return (behind < 0) | (behind >= (window or shape[-2]))


def causal(queries: int, keys: int, device: torch.device, window: int = 0) -> Tensor:
    """Returns the bias of a mask that the kernel builds itself.

    The queries are the last positions.
    """
    positions = torch.arange(keys, device=device)
    behind = torch.arange(keys - queries, keys, device=device)[:, None] - positions
    return ((behind < 0) | (behind >= (window or keys))) * _HIDDEN


def scattered(shape: Shape, rng: Callable[[Shape], Tensor]) -> Tensor:
    """Hides a quarter of the keys at random, but never the first."""
    return (rng(shape) < 0.25) & (torch.arange(shape[-1]) > 0)
