"""Choosing by a condition: Fill, Where, Onehot and Nonzero."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import torch
from pydantic import Field
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, operator
from farm.operators.checks import (
    DIM,
    DIM_NUM,
    PARAM,
    SIZE,
    assume,
    require,
    require_910b,
    require_shapes,
)
from farm.operators.signature import BF16, BOOL, F16, I8, I32, I64, Signature, takes
from farm.operators.slicing import Mover, require_ranks
from farm.operators.values import SPREAD, integers_for
from farm.precision.rule import PrecisionType
from farm.tensors.draws import Draws


@operator
class Fill(Mover):
    """Puts a value wherever the mask is set or, without inputs, makes a tensor full of it."""

    improved_inputs = (1,)

    with_mask: bool = True
    value: list[float]
    out_dim: list[int] = Field(default=[])

    def check_params(self) -> None:
        require(len(self.value) == 1, PARAM, "value has one item")
        if not self.with_mask:
            require(1 <= len(self.out_dim) <= 8, PARAM, "without a mask, outDim has 1 to 8 items")
            require(min(self.out_dim) > 0, PARAM, "each of outDim is positive")

    def signatures(self) -> list[Signature]:
        if not self.with_mask:
            return [takes().gives(F16)]
        return [takes(x, mask).gives(x) for mask in (BOOL, I8) for x in (F16, BF16, I32)]

    def infer(self, *inputs: TensorSpec) -> list[Shape]:
        if not inputs:
            return [tuple(self.out_dim)]
        x, mask = inputs
        require(_stretches(mask.shape, x.shape), DIM, "the mask broadcasts to x")
        return [x.shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        return {1: integers_for(inputs[1], 0, 2, draws)}

    def compute(self, *inputs: Tensor) -> list[Tensor]:
        value = torch.tensor(self.value[0], dtype=torch.float32)
        if not inputs:
            return [torch.full(self.out_dim, value.half().item(), dtype=torch.float16)]
        x, mask = inputs
        return [x.masked_fill(mask.bool(), value.to(x.dtype).item())]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Masked", {"value": [-10000]}, [(rows, width)] * 2, SPREAD)
        yield Example("BroadcastMask", {"value": [7]}, [(rows, width), (width,)], SPREAD)
        yield Example("Whole", {"withMask": False, "value": [0.5], "outDim": [rows, width]}, [])


@operator
class Where(Mover):
    """Gives x where the condition is not zero, and y elsewhere."""

    improved_inputs = (0,)

    def signatures(self) -> list[Signature]:
        return [takes(I8, F16, F16).gives(F16)]

    def infer(self, condition: TensorSpec, x: TensorSpec, y: TensorSpec) -> list[Shape]:
        fits = _stretches(condition.shape, x.shape) and _stretches(condition.shape, y.shape)
        require(fits, DIM, "the condition broadcasts to x and to y")
        shape = tuple(map(max, zip_longest(x.shape[::-1], y.shape[::-1], fillvalue=1)))[::-1]
        together = _stretches(x.shape, shape) and _stretches(y.shape, shape)
        require(together, DIM, "x and y broadcast together")
        return [shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, rank=DIM_NUM)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        return {0: integers_for(inputs[0], 0, 2, draws)}

    def compute(self, condition: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
        return [torch.where(condition.bool(), x, y)]

    @property
    def pointwise(self) -> bool:
        return True

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("SameShape", {}, [(rows, width)] * 3)
        yield Example("Broadcast", {}, [(rows, 1), (rows, 1), (rows, width)])


@operator
class Onehot(Mover):
    """Inserts an axis of length `depth`, which holds `on` at x and `off` elsewhere."""

    improved_inputs = (0, 1, 2)

    axis: int = 0
    depth: int = 0

    def check_params(self) -> None:
        require(self.axis >= -1, PARAM, "axis is at least -1")

    def signatures(self) -> list[Signature]:
        return [takes(dtype, dtype, dtype).gives(dtype) for dtype in (I32, I64)]

    def infer(self, x: TensorSpec, on: TensorSpec, off: TensorSpec) -> list[Shape]:
        require(x.rank < 8, SIZE, "x has rank 7 at most")
        require(on.shape == off.shape == (1,), SIZE, "on and off are [1]")
        require(self.axis <= x.rank, PARAM, "axis is at most x's rank")
        axis = self.axis % (x.rank + 1)
        return [(*x.shape[:axis], max(self.depth, 0), *x.shape[axis:])]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_ranks(outputs, inferred, SIZE)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        x = integers_for(inputs[0], 0, self.depth, draws)
        return {0: x, 1: x.new_ones(1), 2: x.new_zeros(1)}

    def check_values(self, *inputs: Tensor) -> None:
        assume(self.depth > 0, "depth is positive")

    def compute(self, x: Tensor, on: Tensor, off: Tensor) -> list[Tensor]:
        axis = self.axis % (x.dim() + 1)
        classes = torch.arange(self.depth, device=x.device).view(-1, *[1] * (x.dim() - axis))
        return [torch.where(x.unsqueeze(axis) == classes, on, off)]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.COMPUTE_INTEGER

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("LastAxis", {"axis": -1, "depth": width}, [(rows,), (1,), (1,)])
        yield Example("FirstAxis", {"axis": 0, "depth": width}, [(rows,), (1,), (1,)])


@operator
class Nonzero(Mover):
    """The coordinates of the non-zero elements, as columns followed by zeros, and their count."""

    def check_params(self) -> None:
        require_910b(self.soc)

    def signatures(self) -> list[Signature]:
        return [takes(I64).gives(I64, I64)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        return [(x.rank, x.elements), (1,)]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs[:1], inferred[:1], rank=DIM_NUM)
        require_shapes(outputs[1:], inferred[1:])

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        return {0: integers_for(inputs[0], 0, 2, draws)}

    def compute(self, x: Tensor) -> list[Tensor]:
        found = x.nonzero()
        coordinates = x.new_zeros(x.dim(), x.numel())
        coordinates[:, : len(found)] = found.T
        return [coordinates, x.new_full((1,), len(found))]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        width = min(width, max(1, (1 << 22) // rows))  # The output is 16 bytes for each element.
        yield Example("Matrix", {}, [(rows, width)])
        yield Example("Vector", {}, [(rows * width,)])


def _stretches(shape: Shape, target: Shape) -> bool:
    """`shape` broadcasts to `target` without enlarging it."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(dim in (1, due) for dim, due in pairs)
