"""Softmax."""

from collections.abc import Iterator

from torch import Tensor

from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import PARAM, require
from farm.operators.signature import BF16, F16, F32, Signature, takes


@operator
class Softmax(Operator):
    """One joint softmax over a run of neighbouring axes."""

    axes: list[int]

    def signatures(self) -> list[Signature]:
        return [takes(dtype).gives(dtype) for dtype in (F16, BF16, F32)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        axes = self.axes
        require(axes, PARAM, "axes is not empty")
        require(axes == list(range(axes[0], axes[0] + len(axes))), PARAM, "axes ascend by 1")
        require(0 not in axes[1:], PARAM, "axis 0 comes first")
        require(axes[0] >= -1 and axes[-1] < x.rank, PARAM, "each axis is in [-1, rank)")
        return [x.shape]

    def compute(self, x: Tensor) -> list[Tensor]:
        merged = self.wide(x).flatten(self.axes[0], self.axes[-1])
        return [merged.softmax(self.axes[0]).view(x.shape)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("LastAxis", {"axes": [-1]}, [(rows, width)], {0: (-5, 5)})
        yield Example("JointAxes", {"axes": [1, 2]}, [(rows, 2, -(-width // 2))], {0: (-5, 5)})
