"""The operators that convert between padded batches and packed tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, operator
from farm.operators.checks import DIM, PARAM, SIZE, require, require_910b, require_shapes
from farm.operators.signature import F16, I32, I64, Signature, takes
from farm.operators.slicing import Mover
from farm.operators.values import defined_if, uneven_lengths, uniform_for, within
from farm.tensors.draws import Draws


@operator
class Unpad(Mover):
    """Packs token ids, and tells how much padding came before each sequence and each token."""

    def signatures(self) -> list[Signature]:
        return [takes(I64, I32, I64, I32).gives(I64, I32, I32)]

    def infer(
        self, ids: TensorSpec, offsets: TensorSpec, count: TensorSpec, lengths: TensorSpec
    ) -> list[Shape]:
        require(ids.rank == 2, DIM, "the ids have rank 2")
        batch = ids.shape[0]
        require(offsets.shape == lengths.shape == (batch, 1), DIM, "offsets and lengths are [B, 1]")
        require(count.shape == (1, 1), DIM, "the token count is [1, 1]")
        require(batch <= 64, DIM, "there are at most 64 sequences")
        return [(1, ids.elements), (batch, 1), (1, ids.elements)]

    def customize_specs(self, inputs: Sequence[Input]) -> dict[int, TensorSpec]:
        if len(inputs) != 4:
            return {}
        column = TensorSpec(I32, (inputs[0].spec.shape[0], 1))
        return {1: column, 2: TensorSpec(I64, (1, 1)), 3: column}

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        batch, longest = inputs[0].spec.shape
        lengths = draws.integers((batch, 1), 1, longest + 1)
        ids = uniform_for(inputs[0], inputs[0].low, inputs[0].high, draws)
        return {
            0: ids * (torch.arange(longest) < lengths),
            1: (longest - lengths).cumsum(0).int(),
            2: lengths.sum().view(1, 1),
            3: lengths,
        }

    def check_values(self, ids: Tensor, offsets: Tensor, count: Tensor, lengths: Tensor) -> None:
        defined_if(within(lengths, 0, ids.shape[1] + 1), "each length fits in a row of the ids")

    def compute(self, ids: Tensor, offsets: Tensor, count: Tensor, lengths: Tensor) -> list[Tensor]:
        real = torch.arange(ids.shape[1], device=ids.device) < lengths
        before = torch.cat([offsets.new_zeros(1, 1), offsets[:-1]])

        def packed(padded: Tensor) -> Tensor:
            kept = padded.masked_select(real)
            return torch.cat([kept, kept.new_zeros(ids.numel() - len(kept))])[None]

        return [packed(ids), before, packed(before)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        batch = min(rows, 64)
        shapes = [(batch, width), (batch, 1), (1, 1), (batch, 1)]
        yield Example("Ids", {}, shapes, {0: (1, 32000)})


@operator
class Pad(Mover):
    """Picks the last token of each packed sequence."""

    def signatures(self) -> list[Signature]:
        return [takes(F16, I32, I32, I64).gives(F16)]

    def infer(
        self, x: TensorSpec, offsets: TensorSpec, lengths: TensorSpec, ids: TensorSpec
    ) -> list[Shape]:
        require(x.rank == ids.rank == 2, DIM, "x and the ids have rank 2")
        require(offsets.shape == (1, x.shape[0]), DIM, "the offsets are [1, T]")
        require(lengths.shape == (ids.shape[0], 1), DIM, "the lengths are [B, 1]")
        require(ids.shape[0] <= 64, DIM, "the batch is at most 64")
        return [(ids.shape[0], x.shape[1])]

    def customize_specs(self, inputs: Sequence[Input]) -> dict[int, TensorSpec]:
        """Rows seldom declare a token count that suits their ids; those get half-full sequences."""
        if len(inputs) != 4 or inputs[0].spec.rank != 2 or inputs[3].spec.rank != 2:
            return {}
        x, offsets, lengths, ids = (tensor.spec for tensor in inputs)
        (tokens, hidden), (batch, longest) = x.shape, ids.shape
        if offsets.shape != (1, tokens) or not batch <= tokens <= ids.elements:
            tokens = batch * (longest + 1) // 2
        return {
            0: replace(x, shape=(tokens, hidden)),
            1: replace(offsets, shape=(1, tokens)),
            2: replace(lengths, shape=(batch, 1)),
        }

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        batch, longest = inputs[3].spec.shape
        lengths = uneven_lengths(inputs[0].spec.shape[0], batch, longest, draws)
        padding = longest - lengths
        before = (padding.cumsum(0) - padding).int()
        return {1: before.repeat_interleave(lengths)[None], 2: lengths[:, None]}

    def check_values(self, x: Tensor, offsets: Tensor, lengths: Tensor, ids: Tensor) -> None:
        defined_if(within(lengths.cumsum(0), 1, len(x) + 1), "each sequence ends inside x")

    def compute(self, x: Tensor, offsets: Tensor, lengths: Tensor, ids: Tensor) -> list[Tensor]:
        return [x[lengths.flatten().cumsum(0) - 1]]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        batch = min(-(-rows // 4), 64)
        shapes = [(rows, width), (1, rows), (batch, 1), (batch, -(-2 * rows // batch))]
        yield Example("LastTokens", {}, shapes, {3: (1, 32000)})


class _ByLengths(Mover):
    """An operator whose parameters list the sequences' lengths."""

    def check_lengths(self, lengths: Sequence[int]) -> None:
        require_910b(self.soc)
        require(1 <= len(lengths) <= 32, PARAM, "there are 1 to 32 lengths")
        require(min(lengths) > 0, PARAM, "each length is positive")

    def signatures(self) -> list[Signature]:
        return [takes(F16).gives(F16)]


class _HiddenStates(_ByLengths):
    q_seq_len: list[int]
    max_seq_len: int = 4096

    def check_params(self) -> None:
        self.check_lengths(self.q_seq_len)
        require(self.max_seq_len <= 4096, PARAM, "maxSeqLen is at most 4096")
        require(max(self.q_seq_len) <= self.max_seq_len, PARAM, "no length exceeds maxSeqLen")

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, dims=SIZE)


@operator
class UnpadWithHiddenState(_HiddenStates):
    """Packs the real rows of each sequence."""

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(x.rank == 3, DIM, "a padded x has rank 3")
        due = (len(self.q_seq_len), self.max_seq_len)
        require(x.shape[:2] == due, SIZE, "x has maxSeqLen rows for each length")
        return [(sum(self.q_seq_len), x.shape[2])]

    def compute(self, x: Tensor) -> list[Tensor]:
        return [torch.cat([rows[:length] for rows, length in zip(x, self.q_seq_len, strict=True)])]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        longest = -(-rows // 2)
        params = {"qSeqLen": [longest, -(-longest // 3)], "maxSeqLen": longest}
        yield Example("TwoSequences", params, [(2, longest, width)])


@operator
class PadWithHiddenState(_HiddenStates):
    """Gives each packed sequence `maxSeqLen` rows, filled up with zeros."""

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(x.rank == 2, DIM, "a packed x has rank 2")
        require(x.shape[0] == sum(self.q_seq_len), SIZE, "x has a row for each token")
        return [(len(self.q_seq_len), self.max_seq_len, x.shape[1])]

    def compute(self, x: Tensor) -> list[Tensor]:
        padded = x.new_zeros(len(self.q_seq_len), self.max_seq_len, x.shape[1])
        for rows, sequence in zip(padded, x.split(self.q_seq_len), strict=True):
            rows[: len(sequence)] = sequence
        return [padded]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        lengths = [-(-rows // 2), -(-rows // 6)]
        params = {"qSeqLen": lengths, "maxSeqLen": lengths[0]}
        yield Example("TwoSequences", params, [(sum(lengths), width)])


@operator
class GenAttentionMask(_ByLengths):
    """Packs the real corner of each sequence's mask, once for each head."""

    head_num: int = 1
    seq_len: list[int]

    def check_params(self) -> None:
        self.check_lengths(self.seq_len)
        require(self.head_num > 0, PARAM, "headNum is positive")

    def infer(self, x: TensorSpec) -> list[Shape]:
        side = x.shape[-1]
        require(x.shape == (len(self.seq_len), 1, side, side), DIM, "x is [B, 1, S, S]")
        require(max(self.seq_len) <= side, PARAM, "no length exceeds the mask's side")
        return [(self.head_num * sum(length**2 for length in self.seq_len),)]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)

    def compute(self, x: Tensor) -> list[Tensor]:
        corners = (mask[0, :side, :side] for mask, side in zip(x, self.seq_len, strict=True))
        return [torch.cat([corner.flatten().repeat(self.head_num) for corner in corners])]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        params = {"headNum": min(-(-width // 64), 4), "seqLen": [rows, -(-rows // 3)]}
        yield Example("TwoSequences", params, [(2, 1, rows, rows)])
