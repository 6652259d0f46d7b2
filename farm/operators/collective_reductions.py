"""The collectives that combine every rank's data: AllReduce and ReduceScatter."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, Shape, TensorSpec
from farm.operators.base import Example, operator
from farm.operators.checks import DIM, DIM_NUM, DTYPE, PARAM, require
from farm.operators.collectives import DTYPES, PAIR, Member
from farm.operators.nz import round_up
from farm.operators.signature import BF16, F16, I8, I16, I64, Signature, takes
from farm.operators.values import SPREAD, uniform_for
from farm.precision.rule import PrecisionType
from farm.socs import Soc
from farm.tensors.draws import Draws

_FOLDS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "prod": torch.mul,
    "max": torch.maximum,
    "min": torch.minimum,
}


class _Reducer(Member):
    @property
    def fold(self) -> str:
        raise NotImplementedError

    def check_params(self) -> None:
        super().check_params()
        require(self.fold in _FOLDS, PARAM, "the reduction is sum, prod, max or min")
        if self.backend == "lccl":
            require(self.fold != "prod", PARAM, "lccl has no prod")
            require(self.soc.has.lccl, PARAM, "310P and 950 cannot reduce over lccl")
        require(self.fold != "prod" or self.soc is not Soc.ASCEND_950, PARAM, "950 has no prod")

    def check_dtype(self, dtype: DType) -> None:
        if self.backend != "hccl":
            return
        if self.soc is Soc.ASCEND_910A:
            require(dtype is not I16, DTYPE, "hccl on 910A cannot reduce int16")
        if self.soc is Soc.ASCEND_910B and self.fold == "prod":
            require(dtype not in (I16, BF16), DTYPE, "hccl on 910B has no prod of int16 or bf16")

    def accumulator(self, x: Tensor) -> Tensor:
        """Returns a copy in a dtype that every backend reduces.

        When it is narrowed again, integers wrap as they should.
        """
        if x.is_floating_point():
            return x.to(self.wide(x[:0]).dtype, copy=True)
        return x.to(torch.promote_types(x.dtype, torch.int32), copy=True)

    def folded(self, tensors: Sequence[Tensor]) -> Tensor:
        """Reduces the ranks' tensors without communication."""
        return reduce(_FOLDS[self.fold], map(self.accumulator, tensors))


@operator
class AllReduce(_Reducer):
    """Every rank gets the elementwise reduction, dequantised if `quantType` is set."""

    all_reduce_type: str = "sum"
    quant_type: int = 0
    out_data_type: int = -1

    @property
    def fold(self) -> str:
        return self.all_reduce_type

    def check_params(self) -> None:
        super().check_params()
        require(self.quant_type in (0, 1, 2), PARAM, "quantType is 0, 1 or 2")
        if self.quant_type:
            require(self.backend == "lccl", PARAM, "quantisation needs lccl")
            require(self.fold == "sum", PARAM, "quantisation needs sum")
            require(self.out_data_type == F16.code, PARAM, "quantisation needs outDataType 1")

    def signatures(self) -> Sequence[Signature]:
        return [takes(I8, F16, F16).gives(F16)] if self.quant_type else super().signatures()

    def infer(self, x: TensorSpec, *quantisation: TensorSpec) -> list[Shape]:
        require(self.backend != "lccl" or x.dtype is not I64, DTYPE, "lccl cannot reduce int64")
        self.check_dtype(x.dtype)
        if self.soc is Soc.ASCEND_310P:
            lacking = (I64,) if self.fold == "sum" else (I64, I16)
            require(x.dtype not in lacking, DTYPE, "310P has no int64, and only sums int16")
        if quantisation:
            scale, offset = quantisation
            width = x.shape[-1]
            require(width % 16 == 0, DIM, "the last dimension is a multiple of 16")
            require(offset.shape == (1,), DIM, "offset is [1]")
            require(scale.rank <= 2, DIM_NUM, "scale has rank 1 or 2")
            shapes = [(1,)] if self.quant_type == 1 else [(width,), (1, width)]
            require(scale.shape in shapes, DIM, "scale is [1] per tensor, else [n] or [1, n]")
            require(scale.elements <= 1 << 22, DIM, "there are at most 4194304 channels")
        return [x.shape]

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        # `draws` is this rank's own, and all ranks must agree on scale and offset.
        common = Draws("AllReduce", inputs[0].spec.shape)
        return {
            index: uniform_for(tensor, tensor.low, tensor.high, common)
            for index, tensor in enumerate(inputs[1:], start=1)
        }

    def compute(self, x: Tensor, *quantisation: Tensor) -> list[Tensor]:
        total = self.accumulator(x)
        if self.rank_size > 1:
            dist.all_reduce(total, _reduce_op(self.fold))
        return [self._finished(total, x, *quantisation)]

    def expect(self, inputs_by_rank: Sequence[Sequence[Tensor]], rank: int) -> list[Tensor]:
        total = self.folded([inputs[0] for inputs in inputs_by_rank])
        return [self._finished(total, *inputs_by_rank[rank])]

    def _finished(self, total: Tensor, x: Tensor, *quantisation: Tensor) -> Tensor:
        if not quantisation:
            return _narrowed(total, x)
        scale, offset = map(self.wide, quantisation)
        return (total + self.rank_size * offset) * scale.flatten()

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.COMPUTE_QUANT if self.quant_type else PrecisionType.COMPUTE_FLOAT

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        for fold in _FOLDS:
            yield Example(fold.title(), {**PAIR, "allReduceType": fold}, [(rows, width)], SPREAD)
        quantised = {**PAIR, "backend": "lccl", "allReduceType": "sum", "outDataType": 1}
        width = round_up(width)
        for name, kind, scale in (("PerTensor", 1, (1,)), ("PerChannel", 2, (width,))):
            params = {**quantised, "quantType": kind}
            yield Example(name, params, [(rows, width), scale, (1,)], SPREAD)

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        params, width = {**PAIR, "backend": "lccl", "outDataType": 1, "quantType": 2}, 1 << 23
        yield Example("TooManyChannels", params, [(1, width), (width,), (1,)])


@operator
class ReduceScatter(_Reducer):
    """Rank r gets part r of the elementwise reduction, cut along axis 0."""

    backend: str = "lccl"
    reduce_type: str = "sum"

    @property
    def fold(self) -> str:
        return self.reduce_type

    def check_params(self) -> None:
        super().check_params()
        require(self.soc is not Soc.ASCEND_310P, PARAM, "310P has no ReduceScatter")

    def signatures(self) -> list[Signature]:
        return [takes(dtype).gives(dtype) for dtype in DTYPES if dtype is not I64]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(x.shape[0] % self.rank_size == 0, DIM, "rankSize divides dimension 0")
        self.check_dtype(x.dtype)
        return [(x.shape[0] // self.rank_size, *x.shape[1:])]

    def compute(self, x: Tensor) -> list[Tensor]:
        # Older gloo has no reduce-scatter. This moves as many bytes, and nothing wide.
        parts = self.exchange(x.unflatten(0, (self.rank_size, -1)))
        return [_narrowed(self.folded(parts.unbind()), x)]

    def expect(self, inputs_by_rank: Sequence[Sequence[Tensor]], rank: int) -> list[Tensor]:
        parts = [x.chunk(self.rank_size)[rank] for (x,) in inputs_by_rank]
        return [_narrowed(self.folded(parts), parts[0])]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.MOVE if self.fold in ("max", "min") else PrecisionType.CV_FUSION

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        for fold in _FOLDS:
            params = {**PAIR, "reduceType": fold}
            yield Example(fold.title(), params, [(round_up(rows, 2), width)], SPREAD)


def _reduce_op(fold: str) -> Any:
    return getattr(dist.ReduceOp, "PRODUCT" if fold == "prod" else fold.upper())


def _narrowed(total: Tensor, like: Tensor) -> Tensor:
    return total if like.is_floating_point() else total.to(like.dtype)
