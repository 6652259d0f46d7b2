"""The fractal NZ layout: a matrix cut into strips of columns, stored one after another."""

from torch import Tensor

BLOCK = 16
"""A stored matrix has a multiple of this many rows."""


def round_up(value: int, multiple: int = BLOCK) -> int:
    return -(-value // multiple) * multiple


def strip_width(itemsize: int) -> int:
    """Returns the width that ATB calls c0."""
    return 32 if itemsize == 1 else 16


def to_nz(matrix: Tensor, width: int | None = None) -> Tensor:
    """Turns `[..., rows, columns]` into `[..., strips, rows, width]`, padded with zeros."""
    width = width or strip_width(matrix.element_size())
    *batch, rows, columns = matrix.shape
    padded = matrix.new_zeros(*batch, round_up(rows), round_up(columns, width))
    padded[..., :rows, :columns] = matrix
    return padded.view(*padded.shape[:-1], -1, width).transpose(-3, -2).contiguous()


def from_nz(strips: Tensor) -> Tensor:
    """Turns `[..., strips, rows, width]` into `[..., rows, strips * width]`. The padding stays."""
    return strips.transpose(-3, -2).flatten(-2)


def shape_when_cast(tensor: Tensor) -> tuple[int, ...]:
    """A card lays a tensor out by this shape. Reshaping it after the cast moves no element."""
    base = tensor._base
    return tuple((base if base is not None and base.numel() == tensor.numel() else tensor).shape)
