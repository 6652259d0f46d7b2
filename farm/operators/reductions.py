"""The operators that work along an axis: Reduce, Cumsum and Sort."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import PARAM, require
from farm.operators.signature import BF16, F16, F32, I32, Signature, takes
from farm.operators.values import SPREAD
from farm.precision.rule import PrecisionType
from farm.socs import Soc

_MAX, _MIN, _SUM = 1, 2, 3


@operator
class Reduce(Operator):
    """The maximum, minimum or sum over some axes, which are removed."""

    reduce_type: int
    axis: list[int]

    def signatures(self) -> list[Signature]:
        dtypes = (F16, BF16) if self.reduce_type == _SUM else (I32, BF16)
        return [takes(dtype).gives(dtype) for dtype in dtypes]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(self.reduce_type in (_MAX, _MIN, _SUM), PARAM, "reduceType is 1, 2 or 3")
        require(1 <= len(self.axis) <= x.rank, PARAM, "there are 1 to rank axes")
        require(all(0 <= axis < x.rank for axis in self.axis), PARAM, "each axis is in [0, rank)")
        return [tuple(dim for axis, dim in enumerate(x.shape) if axis not in self.axis) or (1,)]

    def compute(self, x: Tensor) -> list[Tensor]:
        axes = sorted(set(self.axis))
        if self.reduce_type == _SUM:
            reduced = self.wide(x).sum(axes)
        else:
            reduced = x.amax(axes) if self.reduce_type == _MAX else x.amin(axes)
        return [torch.atleast_1d(reduced)]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.COMPUTE_FLOAT if self.reduce_type == _SUM else PrecisionType.MOVE

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Sum", {"reduceType": _SUM, "axis": [1]}, [(rows, width)])
        ranges = {0: (-1e6, 1e6)}
        yield Example("Max", {"reduceType": _MAX, "axis": [1]}, [(rows, width)], ranges)
        yield Example("Min", {"reduceType": _MIN, "axis": [0]}, [(rows, width)], ranges)


@operator
class Cumsum(Operator):
    """The inclusive running sum."""

    axes: list[int]
    exclusive: bool = False
    reverse: bool = False

    def check_params(self) -> None:
        require(len(self.axes) == 1, PARAM, "axes has one item")
        require(not self.exclusive, PARAM, "exclusive is false")
        require(not self.reverse, PARAM, "reverse is false")

    def signatures(self) -> list[Signature]:
        return [takes(dtype).gives(dtype) for dtype in (F16, BF16)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(0 <= self.axes[0] < x.rank, PARAM, "the axis is in [0, rank)")
        return [x.shape]

    def compute(self, x: Tensor) -> list[Tensor]:
        return [self.wide(x).cumsum(self.axes[0])]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("LastAxis", {"axes": [1]}, [(rows, width)], {0: (0, 1)})
        yield Example("FirstAxis", {"axes": [0]}, [(rows, width)], {0: (0, 1)})


@operator
class Sort(Operator):
    """The largest values along the last axis, descending, and their indices."""

    num: list[int]

    def check_params(self) -> None:
        if self.soc is Soc.ASCEND_950:
            self._check_num()

    def _check_num(self) -> None:
        require(len(self.num) == 1, PARAM, "num has one item")
        require(self.num[0] > 0, PARAM, "num is positive")

    def signatures(self) -> list[Signature]:
        recent = self.soc in (Soc.ASCEND_910B, Soc.ASCEND_950)
        return [takes(x).gives(x, I32) for x in ((F16, BF16, F32) if recent else (F16, BF16))]

    def infer(self, x: TensorSpec) -> list[Shape]:
        self._check_num()
        require(self.num[0] <= x.shape[-1], PARAM, "num is at most the last dimension")
        return [(*x.shape[:-1], self.num[0])] * 2

    def compute(self, x: Tensor) -> list[Tensor]:
        values, indices = x.topk(self.num[0])
        return [values, indices.int()]

    def working_bytes(self, inputs: Sequence[TensorSpec]) -> int:
        return 32 * inputs[0].elements // inputs[0].shape[-1] * self.num[0]

    def reconcile(
        self, inputs: Sequence[Tensor], actual: Sequence[Tensor], expected: Sequence[Tensor]
    ) -> list[Tensor]:
        """Ties come in any order.

        A row's indices are accepted if they are distinct and point at its values.
        """
        (x,), (values, indices) = inputs, expected
        claimed = actual[1].long().clamp(0, x.shape[-1] - 1)
        pointed, due = x.gather(-1, claimed), x.gather(-1, indices.long())
        equal = (pointed == due) | (pointed.isnan() & due.isnan())
        distinct = claimed.sort().values.diff().all(-1, keepdim=True)
        legal = equal.all(-1, keepdim=True) & distinct
        return [values, torch.where(legal, claimed.to(indices.dtype), indices)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Top", {"num": [min(width, 8)]}, [(rows, width)], SPREAD)
        yield Example("Half", {"num": [-(-width // 2)]}, [(rows, width)], SPREAD)
