"""Rotary position embedding: applying it, its gradient, and its tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import MemoryFormat, Shape, TensorSpec
from farm.operators.base import Example, Operator, is_customized, operator
from farm.operators.checks import (
    DIM,
    DIM_NUM,
    DTYPE,
    PARAM,
    SIZE,
    assume,
    require,
    require_910b,
    require_shapes,
)
from farm.operators.nz import round_up
from farm.operators.signature import BF16, F16, F32, I32, Signature, takes
from farm.operators.values import defined_if
from farm.socs import Soc
from farm.tensors.draws import Draws
from farm.tensors.dtypes import torch_dtype


def _as_matrix(shape: Shape) -> tuple[int, int]:
    """Returns the tokens and the width of `[tokens, width]` or `[batch, length, heads, head
    size]`.
    """
    middle = len(shape) // 2
    return math.prod(shape[:middle]), math.prod(shape[middle:])


@operator
class Rope(Operator):
    rotary_coeff: int = 4
    """2 rotates a head's halves, 4 each half's halves, and the head size neighbouring pairs."""
    cos_format: int = 0

    def check_params(self) -> None:
        if self.soc is Soc.ASCEND_950:
            require(self.cos_format == 0, PARAM, "on a 950, cosFormat is 0")

    def signatures(self) -> list[Signature]:
        pairs = [(F16, F16), (BF16, BF16)] + [(F16, F32)] * (self.soc is not Soc.ASCEND_950)
        return [takes(t, t, table, table, I32).gives(t, t) for t, table in pairs]

    def infer(
        self, q: TensorSpec, k: TensorSpec, cos: TensorSpec, sin: TensorSpec, lengths: TensorSpec
    ) -> list[Shape]:
        require(q.rank in (2, 4) and k.rank in (2, 4), DIM, "q and k have rank 2 or 4")
        ranks = (cos.rank, sin.rank, lengths.rank)
        require(ranks == (2, 2, 1), DIM, "cos and sin have rank 2, and seqLen rank 1")
        (tokens, q_width), (k_tokens, k_width) = _as_matrix(q.shape), _as_matrix(k.shape)
        size = cos.shape[1]
        require(tokens == k_tokens, SIZE, "q and k have as many tokens")
        if self.soc is not Soc.ASCEND_950:
            require(16 <= size <= 4096, DIM, "the head size is 16 to 4096")
        require(cos.shape == sin.shape, SIZE, "cos and sin have one shape")
        require(q_width % k_width == 0, SIZE, "q's width is a multiple of k's")
        require(k_width % size == 0, DIM, "k's width is a multiple of the head size")
        require(self.rotary_coeff in (2, 4, size), PARAM, "rotaryCoeff is 2, 4 or the head size")
        require(size % self.rotary_coeff == 0, PARAM, "rotaryCoeff divides the head size")
        require(self.cos_format in (0, 1), PARAM, "cosFormat is 0 or 1")
        return [q.shape, k.shape]

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        def unit(spec: TensorSpec) -> Tensor:
            return draws.uniform(spec.shape, dtype=torch_dtype(spec.dtype))

        specs = [tensor.spec for tensor in inputs]
        made = dict(enumerate(map(unit, specs[:4]))) if is_customized(inputs[0]) else {}
        if self.rotary_coeff not in (2, 4):
            for index in (2, 3):
                made[index] = table = unit(specs[index])
                table[:, 1::2] = table[:, :-1:2]
        tokens, batch = _as_matrix(specs[0].shape)[0], specs[4].elements
        made[4] = ((torch.arange(batch) + tokens) // batch).int()
        return made

    def check_values(self, q: Tensor, k: Tensor, cos: Tensor, *_: Tensor) -> None:
        assume(len(cos) >= _as_matrix(q.shape)[0], "cos and sin have a row for each token")
        assume(self.rotary_coeff % 2 == 0, "the head size is even")

    def compute(self, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, _: Tensor) -> list[Tensor]:
        tokens, size = _as_matrix(q.shape)[0], cos.shape[1]
        # Before the 950, the kernel rounds each float16 product.
        in_half = cos.dtype == torch.half and self.soc is not Soc.ASCEND_950
        chunks = (self.rotary_coeff // 2, 2, size // self.rotary_coeff)
        cos, sin = (
            (table if in_half else self.wide(table))[:tokens].view(tokens, 1, *chunks)
            for table in (cos, sin)
        )

        def rotate(x: Tensor) -> Tensor:
            heads = x.view(tokens, -1, *chunks)
            first, second = heads.unbind(-2)
            return (heads * cos).add_(torch.stack([-second, first], -2) * sin).view(x.shape)

        return [rotate(q), rotate(k)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        def example(name: str, coefficient: int, q: Shape, k: Shape, size: int) -> Example:
            shapes = [q, k, (rows, size), (rows, size), (1,)]
            return Example(name, {"rotaryCoeff": coefficient, "cosFormat": 0}, shapes)

        size = min(128, round_up(width))
        heads = -(-width // size)
        q, k = (rows, heads * size), (rows, size)
        yield example("Halves", 2, q, k, size)
        yield example("Quarters", 4, q, q, size)
        yield example("Pairs", size, (1, rows, heads, size), (1, rows, 1, size), size)
        one_head = (rows, round_up(width))
        yield example("OneHead", 2, one_head, one_head, round_up(width))


@operator
class RopeGrad(Operator):
    q_seq_len: list[int]

    def check_params(self) -> None:
        require_910b(self.soc)
        require(1 <= len(self.q_seq_len) <= 32, PARAM, "there are 1 to 32 sequences")
        require(min(self.q_seq_len) > 0, PARAM, "each length is positive")

    def signatures(self) -> list[Signature]:
        return [takes(F16, F16, F16, F16).gives(F16, F16)]

    def infer(self, q: TensorSpec, k: TensorSpec, cos: TensorSpec, sin: TensorSpec) -> list[Shape]:
        require(q.rank == k.rank == cos.rank == sin.rank == 2, DIM, "each input has rank 2")
        require(q.shape == k.shape, SIZE, "the gradients have one shape")
        require(cos.shape == sin.shape, SIZE, "cos and sin have one shape")
        require(cos.shape[1] == 128, DIM, "the head size is 128")
        require(q.shape[1] % 128 == 0, DIM, "the gradients' width is a multiple of 128")
        require(max(self.q_seq_len) <= cos.shape[0], PARAM, "the tables cover each length")
        return [q.shape, k.shape]

    def check_values(self, q: Tensor, *_: Tensor) -> None:
        assume(len(q) == sum(self.q_seq_len), "the gradients have sum(qSeqLen) rows")

    def compute(self, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
        table = cos + torch.cat([sin[:, 64:], -sin[:, :64]], -1)
        weights = self.operand(torch.cat([table[:length] for length in self.q_seq_len]))
        return [(grad.view(len(q), -1, 128) * weights[:, None]).flatten(1) for grad in (q, k)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        lengths = [length for length in (rows - rows // 3, rows // 3) if length]
        grad, table = (rows, round_up(width, 128)), (rows, 128)
        yield Example("Sequences", {"qSeqLen": lengths}, [grad, grad, table, table])

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        yield Example("PartOfAHead", {"qSeqLen": [4]}, [(4, 192), (4, 192), (4, 128), (4, 128)])


@operator
class DynamicNTK(Operator):
    """The sine and cosine tables of sequences that each have their own frequencies."""

    output_type: int

    def check_params(self) -> None:
        require(self.output_type in (F16.code, BF16.code), PARAM, "outputType is 1 or 27")
        capable = self.output_type == F16.code or self.soc is Soc.ASCEND_910B
        require(capable, PARAM, "bf16 tables need a 910B")

    def signatures(self) -> list[Signature]:
        dtypes = (F16, BF16) if self.output_type == F16.code else (BF16, F16)
        return [takes(I32, F32, I32).gives(dtype, dtype) for dtype in dtypes]

    def infer(self, positions: TensorSpec, rates: TensorSpec, lengths: TensorSpec) -> list[Shape]:
        ranks = (positions.rank, rates.rank, lengths.rank)
        require(ranks == (1, 2, 1), DIM_NUM, "the inputs have ranks 1, 2 and 1")
        batch, size = rates.shape[0], 2 * rates.shape[1]
        require(lengths.elements == batch, DIM, "each sequence has a length and frequencies")
        require(batch <= 16, DIM, "there are at most 16 sequences")
        require(positions.elements <= 256000, DIM, "there are at most 256000 tokens")
        require(size <= 2048, DIM, "the head size is at most 2048")
        require(size % 32 == 0, DIM, "the head size is a multiple of 32")
        return [(positions.elements, size)] * 2

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require(outputs[0].dtype.code == self.output_type, DTYPE, "the tables have outputType")
        require_shapes(outputs, inferred, SIZE)

    def customize_specs(self, inputs: Sequence[Input]) -> dict[int, TensorSpec]:
        return {
            index: replace(tensor.spec, dtype=dtype, format=MemoryFormat.ND)
            for index, (tensor, dtype) in enumerate(zip(inputs, (I32, F32, I32), strict=False))
        }

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        tokens, rates = inputs[0].spec.elements, inputs[1].spec
        cuts = np.sort(draws.rng.randint(0, tokens + 1, rates.shape[0] - 1))
        lengths = torch.from_numpy(np.diff([0, *cuts, tokens])).int()
        positions = draws.integers((tokens,), 0, int(lengths.max()))
        return {0: positions, 1: draws.uniform(rates.shape), 2: lengths}

    def check_values(self, positions: Tensor, rates: Tensor, lengths: Tensor) -> None:
        whole = lengths.min() >= 0 and lengths.sum() == len(positions)
        defined_if(whole, "seqLen adds up to the tokens")

    def compute(self, positions: Tensor, rates: Tensor, lengths: Tensor) -> list[Tensor]:
        # The angle is a float32 product in the kernel; at far positions its rounding shows.
        angles = self.wide(positions[:, None] * rates.repeat_interleave(lengths, 0))
        return [angles.sin().repeat(1, 2), angles.cos().repeat(1, 2)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        batch = min(rows, 4)
        shapes = [(rows,), (batch, round_up(-(-width // 16))), (batch,)]
        yield Example("Tables", {"outputType": F16.code}, shapes)
        yield Example("Bf16Tables", {"outputType": BF16.code}, shapes)
