"""Wrong kernels and sound ones, each made by changing what a right kernel returns."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from farm.tensors.dtypes import HIFLOAT8, cast

aten = torch.ops.aten


def _matrix(values: Tensor) -> Tensor:
    return values.view(-1, values.shape[-1] if values.dim() else 1)


def _size(values: Tensor) -> float:
    return float(values.abs().nan_to_num(0, 0).max())


def _constant(values: Tensor) -> None:
    """The mean is the constant that comes closest."""
    values.fill_(values.nan_to_num(0, 0, 0).mean())


def _one_wrong(values: Tensor) -> None:
    """The error is as large as the largest value."""
    values.view(-1)[values.numel() // 2] -= _size(values) or 1


FAULTS: dict[str, Callable[[Tensor], object]] = {
    "zeros": Tensor.zero_,
    "a constant": _constant,
    "1.25 times the answer": lambda values: values.mul_(1.25),
    "shifted by one place": lambda values: values.copy_(values.roll(1)),
    "last row left as zeros": lambda values: _matrix(values)[-1].zero_(),
    "last column left as zeros": lambda values: _matrix(values)[:, -1].zero_(),
    "one wrong element": _one_wrong,
}
"""Each changes a widened copy of one output in place."""
SWAPPED = "swapped operands"


def with_fault(output: Tensor, fault: str) -> Tensor:
    wide = torch.complex128 if output.is_complex() else torch.float64
    if output.itemsize <= 2:
        wide = torch.float32
    values = cast(output.detach(), wide).clone(memory_format=torch.contiguous_format)
    FAULTS[fault](values)
    if output.is_floating_point() or output.is_complex() or output.dtype == HIFLOAT8:
        return cast(values, output.dtype)
    return values.round().long().to(output.dtype)


def swapped(inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
    """Exchanges the first two inputs that have one shape and one dtype."""
    for second, right in enumerate(inputs):
        for first, left in enumerate(inputs[:second]):
            if left.numel() and (left.shape, left.dtype) == (right.shape, right.dtype):
                order = list(inputs)
                order[first], order[second] = right, left
                return tuple(order)
    return None


def one_ulp_off(output: Tensor) -> Tensor:
    """Moves each finite element up or down, at random."""
    if not output.is_floating_point() or output.itemsize == 1:
        return output
    coin = torch.rand(output.shape, generator=torch.Generator().manual_seed(0)) < 0.5
    moved = output.detach().nextafter(torch.where(coin, -torch.inf, torch.inf).to(output.dtype))
    return torch.where(output.isfinite() & moved.isfinite(), moved, output.detach())


class ReversedSums(TorchDispatchMode):
    """Products, sums, means, softmax and layer norm add their terms from the other end."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket
        if name in (aten.mm, aten.bmm, aten.addmm, aten.baddbmm):
            args = (*args[:-2], args[-2].flip(-1), args[-1].flip(-2))
        elif name in (aten.sum, aten.mean):
            axes = args[1] if len(args) > 1 and args[1] else range(args[0].dim())
            args = (args[0].flip(list(axes)), *args[1:])
        elif name is aten._softmax:
            return func(args[0].flip(args[1]), *args[1:], **kwargs).flip(args[1])
        elif func is aten.native_layer_norm.default:
            flipped = [each.flip(-1) if isinstance(each, Tensor) else each for each in args]
            normed, *moments = func(*flipped)
            return normed.flip(-1), *moments
        return func(*args, **kwargs)
