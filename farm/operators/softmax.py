"""Softmax, and its forward and backward forms for packed attention scores."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import (
    DIM,
    DIM_NUM,
    PARAM,
    SIZE,
    require,
    require_910b,
    require_shapes,
)
from farm.operators.signature import BF16, F16, F32, Signature, takes
from farm.socs import Soc


@operator
class Softmax(Operator):
    """One joint softmax over a run of neighbouring axes."""

    axes: list[int]

    def signatures(self) -> list[Signature]:
        dtypes = (F16, F32) if self.soc is Soc.ASCEND_310B else (F16, BF16, F32)
        return [takes(dtype).gives(dtype) for dtype in dtypes]

    def infer(self, x: TensorSpec) -> list[Shape]:
        axes = self.axes
        require(axes, PARAM, "axes is not empty")
        require(axes == list(range(axes[0], axes[0] + len(axes))), PARAM, "axes ascend by 1")
        require(0 not in axes[1:], PARAM, "axis 0 comes first")
        require(axes[0] >= -1 and axes[-1] < x.rank, PARAM, "each axis is in [-1, rank)")
        return [x.shape]

    def compute(self, x: Tensor) -> list[Tensor]:
        merged = self.operand(x).flatten(self.axes[0], self.axes[-1])
        return [merged.softmax(self.axes[0]).view(x.shape)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("LastAxis", {"axes": [-1]}, [(rows, width)], {0: (-5, 5)})
        yield Example("JointAxes", {"axes": [1, 2]}, [(rows, 2, -(-width // 2))], {0: (-5, 5)})

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        yield Example("AxesWrapAround", {"axes": [-1, 0]}, [(4, 16)])


class _PackedScores(Operator):
    """Each tensor is flat: a block `[headNum * s, s]` for each sequence length s."""

    head_num: int
    q_seq_len: list[int]

    def check_params(self) -> None:
        require_910b(self.soc)
        require(1 <= len(self.q_seq_len) <= 32, PARAM, "there are 1 to 32 sequences")
        require(all(1 <= s <= 4096 for s in self.q_seq_len), PARAM, "each length is 1 to 4096")
        require(self.head_num > 0, PARAM, "headNum is positive")

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, DIM, SIZE)

    @property
    def _sizes(self) -> list[int]:
        return [self.head_num * s * s for s in self.q_seq_len]

    def _blocks(self, packed: Tensor) -> list[Tensor]:
        blocks = zip(packed.split(self._sizes), self.q_seq_len, strict=True)
        return [block.view(-1, s) for block, s in blocks]


def _packed_example(rows: int, width: int, *ranges: tuple[float, float]) -> Example:
    heads, lengths = -(-width // 1024), [rows, -(-rows // 3)]
    shapes = [(heads * sum(s * s for s in lengths),)] * len(ranges)
    params = {"headNum": heads, "qSeqLen": lengths}
    return Example("TwoSequences", params, shapes, dict(enumerate(ranges)))


@operator
class FastSoftMax(_PackedScores):
    def signatures(self) -> list[Signature]:
        return [takes(F16).gives(F16)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(x.rank == 1, DIM_NUM, "x has rank 1")
        require(x.elements == sum(self._sizes), SIZE, "x has headNum * sum(qSeqLen^2) elements")
        return [x.shape]

    def compute(self, x: Tensor) -> list[Tensor]:
        return [torch.cat([block.softmax(-1).flatten() for block in self._blocks(self.operand(x))])]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield _packed_example(rows, width, (-5, 5))


@operator
class FastSoftMaxGrad(_PackedScores):
    def signatures(self) -> list[Signature]:
        return [takes(F16, F16).gives(F16)]

    def infer(self, y: TensorSpec, grad: TensorSpec) -> list[Shape]:
        require(y.rank == grad.rank == 1, DIM_NUM, "both inputs have rank 1")
        fits = y.elements == grad.elements == sum(self._sizes)
        require(fits, DIM, "both inputs have headNum * sum(qSeqLen^2) elements")
        return [y.shape]

    def compute(self, y: Tensor, grad: Tensor) -> list[Tensor]:
        blocks = zip(self._blocks(self.wide(y)), self._blocks(self.wide(grad)), strict=True)
        parts = [p * (g - (p * g).sum(-1, keepdim=True)) for p, g in blocks]
        return [torch.cat([part.flatten() for part in parts])]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield _packed_example(rows, width, (0, 1), (-1, 1))
