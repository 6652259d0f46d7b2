"""Transpose and Concat."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from farm.cases.specs import DType, Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, PARAM, require
from farm.operators.signature import BF16, F16, F32, I8, I16, I32, I64, Signature, takes
from farm.precision.rule import PrecisionType
from farm.socs import Soc


@operator
class Transpose(Operator):
    perm: list[int]

    def signatures(self) -> list[Signature]:
        return [takes(dtype).gives(dtype) for dtype in (F16, BF16, I8, I32, I64)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(len(self.perm) == x.rank, PARAM, "perm has an item for each axis")
        require(sorted(self.perm) == list(range(x.rank)), PARAM, "perm names each axis once")
        return [tuple(x.shape[axis] for axis in self.perm)]

    def compute(self, x: Tensor) -> list[Tensor]:
        return [x.permute(self.perm).clone(memory_format=torch.contiguous_format)]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.CAST

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Matrix", {"perm": [1, 0]}, [(rows, width)])
        yield Example("Heads", {"perm": [0, 2, 1, 3]}, [(1, rows, 4, -(-width // 4))])


@operator
class Concat(Operator):
    concat_dim: int = 0

    def signatures(self) -> list[Signature]:
        more: Sequence[DType] = (F32, I8, I16, I32, I64) if self.soc is Soc.ASCEND_950 else ()
        return [takes(dtype, dtype).gives(dtype) for dtype in (F16, BF16, *more)]

    def infer(self, x: TensorSpec, y: TensorSpec) -> list[Shape]:
        axis, rank = self.concat_dim, min(x.rank, y.rank)
        require(-rank <= axis < rank, PARAM, "concatDim is an axis of both inputs")
        require(x.rank == y.rank, DIM, "the inputs have one rank")
        left, right = list(x.shape), list(y.shape)
        left[axis] = right[axis] = x.shape[axis] + y.shape[axis]
        require(left == right, DIM, "the inputs differ only along concatDim")
        return [tuple(left)]

    def compute(self, x: Tensor, y: Tensor) -> list[Tensor]:
        return [torch.cat([x, y], self.concat_dim)]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.MOVE

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Columns", {"concatDim": -1}, [(rows, width), (rows, -(-width // 2))])
        yield Example("Rows", {"concatDim": 0}, [(rows, width), (1, width)])
