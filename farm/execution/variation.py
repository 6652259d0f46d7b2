"""Inputs other than the row's own. A format draws as usual, and this module changes the values."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from farm.tensors.draws import Draws
from farm.tensors.dtypes import HIFLOAT8, cast

T = TypeVar("T")

_LEAST_NUDGE = 2.0**-16
"""A long sum in float32 carries the error of many roundings, and not only of one."""


class InputChange(Enum):
    NONE = auto()
    FLOATS = auto()
    """Floats lie between -1 and 1. Those that were not negative lie between 0.25 and 1."""
    ORDINARY = auto()
    """The floats are those of FLOATS, and integers that were all 0 are 0 or 1."""
    COARSE = auto()
    """Floats are small whole numbers, so some are equal, and integers are 0 or 1."""


class Variation(NamedTuple):
    """Which inputs a workload uses. The default is the row's own."""

    draw: int = 0
    """Each number gives other random values. With 0, they are the row's own."""
    change: InputChange = InputChange.NONE
    nudge: int = 0
    """If not 0, floats then move by about one rounding. Only the reference sees such inputs."""

    def stream(self, own: Draws) -> Draws:
        """Returns the stream that a format draws from, given the one for the row's own inputs."""
        return own.fork("variation", self.draw) if self.draw else own

    def changed(self, tensor: Tensor, stream: Draws, *, free: bool = True) -> Tensor:
        """Returns one input, given as the format has drawn it, and a stream for this input alone.

        An input is not `free` if its values have a structure or a meaning, as lengths and masks
        have. Such an input is changed only as a last resort, and only if it is constant.
        """
        if self.change is InputChange.NONE or not tensor.numel():
            return tensor
        return self._changed(tensor, stream.fork("change"), free)

    def nudged(self, tensor: Tensor, stream: Draws) -> Tensor:
        """A format applies this last, to every input."""
        if self.nudge and _is_float(tensor) and tensor.itemsize > 1:
            step = max(torch.finfo(tensor.dtype).eps, _LEAST_NUDGE)
            signs = stream.fork("nudge", self.nudge).uniform(tuple(tensor.shape), -1, 1).sign()
            return (tensor * (1 + step * signs)).to(tensor.dtype)
        return tensor

    def _changed(self, tensor: Tensor, stream: Draws, free: bool) -> Tensor:
        coarse, shape = self.change is InputChange.COARSE, tuple(tensor.shape)
        if not (free or coarse):
            return tensor
        values = tensor.real if tensor.is_complex() else cast(tensor, torch.float32)
        low, high = map(float, torch.aminmax(values.float().nan_to_num(0)))
        if not _is_float(tensor):
            redrawn = (coarse and free) or (
                low == high == 0 and self.change is not InputChange.FLOATS
            )
            if not redrawn:
                return tensor
            bits = stream.uniform(shape) < 0.5
            bits.view(-1)[-1] = True
            return bits.to(tensor.dtype)
        if not (free or low == high):
            return tensor
        drawn = stream.uniform(shape, -1 if low < 0 else 0.25, 1)
        return cast(((4 * drawn).abs().ceil() * drawn.sign()) if coarse else drawn, tensor.dtype)


OWN = Variation()


class Varied(Generic[T]):
    """A format's inputs under the current variation. It keeps the row's own and the latest."""

    def __init__(self) -> None:
        self.variation = OWN
        self._made: dict[Variation, T] = {}

    def get(self, make: Callable[[], T]) -> T:
        if self.variation not in self._made:
            self._made = {OWN: self._made[OWN]} if OWN in self._made else {}
            self._made[self.variation] = make()
        return self._made[self.variation]


def _is_float(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == HIFLOAT8
