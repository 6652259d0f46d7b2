"""Linear: a matrix product, with a bias, an accumulator or int8 dequantisation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, MemoryFormat, Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, DIM_NUM, PARAM, require, require_shapes
from farm.operators.nz import BLOCK, from_nz, round_up, strip_width
from farm.operators.signature import BF16, F16, F32, I8, I32, I64, Signature, nz, takes
from farm.socs import Soc
from farm.tensors.draws import Draws

_EINSUM, _PER_TOKEN = 1, 2

_EXACT_TERMS = 1024
"""This many products of two int8 values add up in float32 without rounding."""


class _Sizes(NamedTuple):
    """The sizes of an operand, after any transposition."""

    batch: int
    rows: int
    columns: int


def _integer_product(x: Tensor, weight: Tensor) -> Tensor:
    """The product is exact on every device, though CUDA multiplies no integer matrices."""
    runs = zip(x.split(_EXACT_TERMS, -1), weight.split(_EXACT_TERMS, -2), strict=True)
    parts: list[Tensor] = [(left.float() @ right.float()).int() for left, right in runs]
    return sum(parts[1:], parts[0])


@operator
class Linear(Operator):
    transpose_a: bool = False
    transpose_b: bool = True
    has_bias: bool = True
    out_data_type: int = -1
    """Naming float16 or bf16 selects int8 inputs and dequantisation."""
    en_accum: bool = False
    matmul_type: int = 0
    quant_mode: int = 0

    @property
    def _dequantizes(self) -> bool:
        return self.out_data_type != -1

    @property
    def _recent(self) -> bool:
        return self.soc.has.nd_cube

    @property
    def _scale_dtype(self) -> DType:
        """An int64 scale holds a float32 in its low half."""
        packed = self.out_data_type == F16.code and self.quant_mode != _PER_TOKEN
        return I64 if packed and self.soc is not Soc.ASCEND_910A else F32

    def check_params(self) -> None:
        require(self.matmul_type in (0, _EINSUM), PARAM, "matmulType is 0 or 1")
        require(
            self.out_data_type in (-1, F16.code, BF16.code), PARAM, "outDataType is -1, 1 or 27"
        )
        if self.matmul_type == _EINSUM:
            extras = self.transpose_a or self.has_bias or self.en_accum or self._dequantizes
            require(not extras, PARAM, "einsum excludes transposeA, bias, enAccum and dequant")
            require(self._recent, PARAM, "einsum needs a 910B or a 950")
            return
        require(self._dequantizes or self.quant_mode == 0, PARAM, "quantMode needs outDataType")
        if self.en_accum:
            require(self.soc is Soc.ASCEND_910B, PARAM, "enAccum needs a 910B")
            require(not (self.has_bias or self._dequantizes), PARAM, "enAccum stands alone")
        if self.quant_mode == _PER_TOKEN:
            require(not self.has_bias, PARAM, "dequant per token has no bias")
        if self._dequantizes and not self._recent:
            layout = self.transpose_b and not self.transpose_a
            biased = self.has_bias or self.soc is Soc.ASCEND_310B
            require(
                layout and biased and self.out_data_type == 1 and self.quant_mode != _PER_TOKEN,
                PARAM,
                "older chips dequantise only x @ weight.T + bias, per channel, to float16",
            )

    def signatures(self) -> list[Signature]:
        if self._dequantizes:
            out = DType.coded(self.out_data_type)
            if self.quant_mode == _PER_TOKEN:
                return [takes(I8, I8, F32, F32).gives(out)]
            rest = [I32] * self.has_bias + [self._scale_dtype]
            return [takes(I8, weight, *rest).gives(out) for weight in (I8, nz(I8))]
        halves = (F16, BF16) if self._recent else (F16,)
        if self.en_accum:
            return [takes(t, t, F32).gives(F32) for t in halves]
        found = [takes(t, w, *[t] * self.has_bias).gives(t) for t in halves for w in (t, nz(t))]
        if self.has_bias and self._recent:
            found += [takes(t, t, F32).gives(t) for t in halves]
        elif self.soc is Soc.ASCEND_910B and self.matmul_type != _EINSUM:
            found.append(takes(F32, F32).gives(F32))
        return found

    def _x_sizes(self, x: TensorSpec) -> _Sizes:
        batch, rows, columns = (1, *x.shape)[-3:]
        if self.matmul_type == _EINSUM:
            batch, rows = rows, batch
        return _Sizes(batch, columns, rows) if self.transpose_a else _Sizes(batch, rows, columns)

    def _weight_sizes(self, weight: TensorSpec) -> _Sizes:
        if weight.rank == 4:
            batch, strips, rows, width = weight.shape
            columns = strips * width
        else:
            batch, rows, columns = (1, *weight.shape)[-3:]
        return _Sizes(batch, columns, rows) if self.transpose_b else _Sizes(batch, rows, columns)

    def infer(self, x: TensorSpec, weight: TensorSpec, *others: TensorSpec) -> list[Shape]:
        if self.soc is Soc.ASCEND_310B and x.dtype is F16:
            require(not self.transpose_a, PARAM, "a 310B has no transposeA")
        self._check_ranks(x, weight)
        (batch, m, k), (weights, depth, n) = self._x_sizes(x), self._weight_sizes(weight)
        shared = weights == 1 and weight.rank != 3 and not self.transpose_a
        require(shared or batch == weights, DIM, "x and the weight have one batch size")
        require(k == depth, DIM, "x and the weight have one k")
        if weight.rank == 4:
            aligned = weight.shape[2] % BLOCK == 0
            aligned &= weight.shape[3] == strip_width(weight.dtype.itemsize)
            require(aligned, DIM, "an NZ weight is made of whole blocks")
        shape = (m, batch, n) if self.matmul_type == _EINSUM else (batch, m, n)[-x.rank :]
        if self.en_accum:
            require(others[0].rank == x.rank, DIM_NUM, "the accumulator has x's rank")
            require(others[0].shape == shape, DIM, "the accumulator has the product's shape")
        elif self.quant_mode == _PER_TOKEN and others:
            require(others[0].rank == others[1].rank == 1, DIM_NUM, "both scales have rank 1")
            fits = (others[0].elements, others[1].elements) == (n, m)
            require(fits, DIM, "there is a scale for each column and one for each row")
        else:
            for row in others:
                self._check_row(row, weights, n)
        return [shape]

    def _check_ranks(self, x: TensorSpec, weight: TensorSpec) -> None:
        in_nz = weight.format is MemoryFormat.FRACTAL_NZ
        require(x.rank in (2, 3), DIM_NUM, "x has rank 2 or 3")
        require(2 <= weight.rank <= 3 + in_nz, DIM_NUM, "the weight has rank 2 or 3, or in NZ 4")
        if self.matmul_type == _EINSUM:
            require((x.rank, weight.rank) == (3, 3 + in_nz), DIM_NUM, "einsum takes batches")
        require((x.rank, weight.rank) != (2, 3), DIM_NUM, "a batched weight needs a batched x")
        if self.quant_mode == _PER_TOKEN:
            require(x.rank <= weight.rank, DIM_NUM, "per token, a batched x needs a batched weight")

    def _check_row(self, row: TensorSpec, weights: int, n: int) -> None:
        """Checks a bias, or the scales of dequantisation per channel."""
        require(row.rank <= 2, DIM_NUM, "bias and scale have rank 1 or 2")
        if self.soc is Soc.ASCEND_950 and (self._dequantizes or row.dtype is F32):
            require(weights == 1, DIM_NUM, "on a 950, a float bias or a scale needs one weight")
        fits = (1, *row.shape)[-2:] == (weights, n)
        require(fits, DIM, "bias and scale have a row of n for each weight")

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, DIM_NUM)
        if inputs[0].dtype is F32:
            layout = self.transpose_b and not self.transpose_a
            require(layout, PARAM, "float inputs are multiplied only as x @ weight.T")

    def customize_specs(self, inputs: Sequence[Input]) -> dict[int, TensorSpec]:
        """ATB's generator builds the scales from the parameters, whatever the row declares."""
        scales = range(2 + self.has_bias, len(inputs)) if self._dequantizes else ()
        return {index: replace(inputs[index].spec, dtype=self._scale_dtype) for index in scales}

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        made = {}
        for index, tensor in enumerate(inputs):
            if tensor.spec.dtype in (I8, I32, I64):
                # Flooring, unlike the cast of `random`, draws 0 no more often than other values.
                whole = draws.uniform(tensor.spec.shape, tensor.low, tensor.high).floor_()
                if tensor.spec.dtype is I64:
                    made[index] = whole.view(torch.int32).long() & 0xFFFFFFFF
                else:
                    whole = whole.nan_to_num_().clamp_(-(2**30), 2**30).int()
                    made[index] = whole.to(torch.int8) if tensor.spec.dtype is I8 else whole
        return made

    def compute(self, x: Tensor, weight: Tensor, *others: Tensor) -> list[Tensor]:
        product = self._product(x, weight)
        if self.en_accum:
            return [product + others[0]]
        if self.quant_mode == _PER_TOKEN and others:
            return [product * others[0] * others[1][:, None]]
        rows = [row.flatten() if row.numel() == row.shape[-1] else row[:, None] for row in others]
        if self.has_bias:
            product = product.to(rows[0].dtype).to(product.dtype) + rows[0]
        if not self._dequantizes:
            return [product]
        scale = rows[-1]
        return [product * (scale.int().view(torch.float32) if scale.dtype == torch.long else scale)]

    def _product(self, x: Tensor, weight: Tensor) -> Tensor:
        if weight.dim() == 4:
            weight = from_nz(weight).squeeze(0)
        x, weight = x.mT if self.transpose_a else x, weight.mT if self.transpose_b else weight
        if self._dequantizes:
            return _integer_product(x, weight)
        # A CPU has no fast half product, and an accumulator needs the product unrounded.
        widen = self.wide if x.is_cpu or self.en_accum else self.operand
        if self.matmul_type == _EINSUM:
            return (widen(x).transpose(0, 1) @ widen(weight)).transpose(0, 1).contiguous()
        return widen(x) @ widen(weight)

    @property
    def aliases(self) -> dict[int, int]:
        return {0: 2} if self.en_accum else {}

    def reduction(self, inputs: Sequence[TensorSpec]) -> int:
        return self._x_sizes(inputs[0]).columns

    def flops(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return 2 * outputs[0].numel() * inputs[0].shape[-2 if self.transpose_a else -1]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        def example(name: str, shapes: list[Shape], **changes: Any) -> Example:
            params = {"transposeA": False, "transposeB": True, "hasBias": False} | changes
            ranges = dict.fromkeys(range(len(shapes)), (-4, 4)) if "outDataType" in params else {}
            return Example(name, params, shapes, ranges)

        n = min(width, 512)
        x, weight = (rows, width), (n, width)
        yield example("Plain", [x, weight])
        yield example("Bias", [x, weight, (n,)], hasBias=True)
        yield example("Dequant", [x, weight, (n,), (n,)], hasBias=True, outDataType=1)
        yield example("Transposed", [(width, rows), (width, n)], transposeA=True, transposeB=False)
        strips = (1, round_up(width) // BLOCK, round_up(n), BLOCK)
        yield example("NzWeight", [(rows, round_up(width)), strips])
        half = -(-rows // 2)
        yield example("Batched", [(2, half, width), (2, *weight), (2, n)], hasBias=True)
        yield example("PerToken", [x, weight, (n,), (rows,)], outDataType=27, quantMode=_PER_TOKEN)
        yield example("Accumulate", [x, weight, (rows, n)], enAccum=True)
        yield example("Einsum", [(half, 2, width), (2, *weight)], matmulType=_EINSUM)
