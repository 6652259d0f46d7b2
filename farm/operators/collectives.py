"""The collectives that only move data: Broadcast, AllGather and AllToAll."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

import torch
import torch.distributed as dist
from torch import Tensor

from farm.cases.specs import Shape, TensorSpec
from farm.errors import Unsupported
from farm.operators.base import Collective, Example, operator
from farm.operators.checks import DIM, DIM_NUM, PARAM, require, require_shapes
from farm.operators.nz import round_up
from farm.operators.signature import BF16, F16, F32, I8, I16, I32, I64, Signature, takes
from farm.operators.values import SPREAD
from farm.precision.rule import PrecisionType
from farm.socs import Soc

DTYPES = (F16, BF16, F32, I8, I16, I32, I64)

PAIR = {"rank": 0, "rankSize": 2, "rankRoot": 0, "backend": "hccl"}
"""The parameters of an example."""


class Member(Collective):
    """One rank's part in a collective. A rank that is alone has no process group."""

    backends: ClassVar[tuple[str, ...]] = ("hccl", "lccl")

    rank: int
    rank_size: int
    rank_root: int = 0
    backend: str = "hccl"
    comm_mode: int = 0
    comm_domain: str = ""
    rank_table_file: str = ""

    def check_params(self) -> None:
        require(self.backend in self.backends, PARAM, "backend is one that the operator has")
        require(self.comm_mode in (0, 1), PARAM, "commMode is 0 or 1")
        table = self.rank_table_file
        require(not table or Path(table).is_file(), PARAM, "rankTableFile, if named, exists")
        require(0 <= self.rank < self.rank_size, PARAM, "rank is in [0, rankSize)")
        require(0 <= self.rank_root < self.rank_size, PARAM, "rankRoot is in [0, rankSize)")

    def signatures(self) -> Sequence[Signature]:
        return [takes(dtype).gives(dtype) for dtype in DTYPES]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.MOVE

    def exchange(self, parts: Tensor) -> Tensor:
        """Sends `parts[j]` to rank j, and gives what each rank sent here."""
        sent = parts.contiguous()
        if self.rank_size == 1:
            return sent.clone()
        received = torch.empty_like(sent)
        dist.all_to_all_single(_as_bytes(received), _as_bytes(sent))
        return received


@operator
class Broadcast(Member):
    """Every rank's input becomes the root's."""

    def check_params(self) -> None:
        super().check_params()
        require(self.soc is not Soc.ASCEND_310P, PARAM, "310P has no Broadcast")

    def signatures(self) -> list[Signature]:
        return [takes(dtype) for dtype in DTYPES]

    def infer(self, x: TensorSpec) -> list[Shape]:
        return []

    def compute(self, x: Tensor) -> list[Tensor]:
        shared = x.clone(memory_format=torch.contiguous_format)
        if self.rank_size > 1:
            dist.broadcast(_as_bytes(shared), self.rank_root)
        return [shared]

    def expect(self, inputs_by_rank: Sequence[Sequence[Tensor]], rank: int) -> list[Tensor]:
        return list(inputs_by_rank[self.rank_root])

    @property
    def updates(self) -> list[int]:
        return [0]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("FromFirst", PAIR, [(rows, width)], SPREAD)
        yield Example("FromLast", {**PAIR, "rankRoot": 1}, [(rows, width)], SPREAD)


@operator
class AllGather(Member):
    """Every rank gets all the inputs, stacked on a new first axis."""

    def check_params(self) -> None:
        super().check_params()
        lacking = self.backend == "lccl" and not self.soc.has.lccl
        require(not lacking, PARAM, "310P and 950 cannot gather over lccl")

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(x.rank < 8, DIM, "x has rank 7 at most")
        return [(self.rank_size, *x.shape)]

    def compute(self, x: Tensor) -> list[Tensor]:
        if self.rank_size == 1:
            return [x[None].clone()]
        gathered = x.new_empty(self.rank_size, *x.shape)
        dist.all_gather([_as_bytes(part) for part in gathered], _as_bytes(x.contiguous()))
        return [gathered]

    def expect(self, inputs_by_rank: Sequence[Sequence[Tensor]], rank: int) -> list[Tensor]:
        return [torch.stack([x for (x,) in inputs_by_rank])]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Hccl", PAIR, [(rows, width)], SPREAD)
        yield Example("Lccl", {**PAIR, "backend": "lccl"}, [(rows, width)], SPREAD)


@operator
class AllToAll(Member):
    """Rank r gets part r of every input: a run of elements or, transposed, a block of columns."""

    transpose: bool = False

    def check_params(self) -> None:
        super().check_params()
        if self.backend == "hccl":
            require(not self.transpose, PARAM, "transpose needs lccl")
        else:
            require(self.rank_size % 2 == 0, PARAM, "lccl needs an even rankSize")
        # Over lccl only the family's 910_93 chips do this, which a row's SoC cannot tell apart.
        require(self.transpose or self.soc is Soc.ASCEND_910B, PARAM, "untransposed needs a 910B")

    def signatures(self) -> list[Signature]:
        dtypes = (F16, BF16, I8) if self.transpose else DTYPES
        return [takes(dtype).gives(dtype) for dtype in dtypes]

    def infer(self, x: TensorSpec) -> list[Shape]:
        if not self.transpose:
            return [x.shape]
        require(x.rank == 2, DIM_NUM, "a transposed x has rank 2")
        block, rest = divmod(x.shape[1], self.rank_size)
        require(rest == 0, DIM, "rankSize divides dimension 1")
        require(block < 23040, DIM, "each rank's block has fewer than 23040 columns")
        require(x.nbytes <= 190 << 20, DIM, "a transposed x is at most 190 MiB")
        return [(x.shape[0] * self.rank_size, block)]

    def compute(self, x: Tensor) -> list[Tensor]:
        return [self._joined(self.exchange(self._parts(x)), x)]

    def expect(self, inputs_by_rank: Sequence[Sequence[Tensor]], rank: int) -> list[Tensor]:
        received = torch.stack([self._parts(x)[rank] for (x,) in inputs_by_rank])
        return [self._joined(received, inputs_by_rank[rank][0])]

    def _parts(self, x: Tensor) -> Tensor:
        if self.transpose:
            return x.reshape(len(x), self.rank_size, -1).transpose(0, 1)
        if x.numel() % self.rank_size:
            raise Unsupported("AllToAll of elements that the ranks cannot share out evenly")
        return x.reshape(self.rank_size, -1)

    def _joined(self, received: Tensor, x: Tensor) -> Tensor:
        return received.flatten(0, 1) if self.transpose else received.view(x.shape)

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        shapes = [(rows, round_up(width, 2))]
        yield Example("Flat", PAIR, shapes, SPREAD)
        yield Example("Transposed", {**PAIR, "backend": "lccl", "transpose": True}, shapes, SPREAD)

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        yield Example("TooLarge", {**PAIR, "backend": "lccl", "transpose": True}, [(1 << 17, 4096)])


def _as_bytes(contiguous: Tensor) -> Tensor:
    """Returns the same memory in a dtype that every backend can move. Gloo and nccl lack int16."""
    return contiguous.view(-1).view(torch.int8)
