"""Copies whose addresses the parameters fix: Slice, Split, AsStrided, Repeat and SetValue."""

from collections.abc import Iterator, Sequence

import torch
from pydantic import Field
from torch import Tensor

from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, DIM_NUM, PARAM, SIZE, require, require_shapes
from farm.operators.nz import round_up
from farm.operators.signature import BF16, BOOL, F16, F32, I8, I32, I64, Signature, takes
from farm.operators.status import Code
from farm.operators.values import SPREAD
from farm.precision.rule import PrecisionType
from farm.tensors.dtypes import total_bytes


class Mover(Operator):
    """An operator that does no arithmetic, so its outputs are compared exactly."""

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.MOVE


@operator
class Slice(Mover):
    """A box of x. A negative offset counts from the end, and size -1 runs to it."""

    offsets: list[int]
    size: list[int]

    def signatures(self) -> list[Signature]:
        return [takes(dtype).gives(dtype) for dtype in (F16, BF16, F32, I8, BOOL, I32)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        matching = len(self.offsets) == len(self.size) == x.rank
        require(matching, PARAM, "offsets and size have an item for each axis")
        require(min(self.size) >= -1, PARAM, "each size is at least -1")
        box = self._box(x.shape)
        for span, dim in zip(box, x.shape, strict=True):
            require(span.start >= 0, PARAM, "each offset is at least minus its dimension")
            require(span.start <= span.stop <= dim, PARAM, "the slice ends inside x")
        return [tuple(span.stop - span.start for span in box)]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require(not outputs[0].empty, DIM, "the slice is not empty")
        require_shapes(outputs, inferred)

    def compute(self, x: Tensor) -> list[Tensor]:
        return [_copied(x[self._box(x.shape)])]

    def _box(self, shape: Shape) -> tuple[slice, ...]:
        box = []
        for offset, size, dim in zip(self.offsets, self.size, shape, strict=True):
            start = offset + dim if offset < 0 else offset
            box.append(slice(start, dim if size == -1 else start + size))
        return tuple(box)

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return min(total_bytes(*inputs), total_bytes(*outputs)) + total_bytes(*outputs)

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        inner = {"offsets": [rows // 4, width // 4], "size": [-(-rows // 2), -(-width // 2)]}
        yield Example("Inner", inner, [(rows, width)], SPREAD)
        yield Example("LastRow", {"offsets": [-1, 0], "size": [1, -1]}, [(rows, width)], SPREAD)


@operator
class Split(Mover):
    """Two or three pieces along one axis, equal unless `splitSizes` says otherwise."""

    split_dim: int = 0
    split_num: int = 2
    split_sizes: list[int] = Field(default=[])

    def check_params(self) -> None:
        require(self.split_num in (2, 3), PARAM, "splitNum is 2 or 3")

    def signatures(self) -> list[Signature]:
        dtypes = (F16, BF16, I64) if self.split_num == 2 else (F16, BF16)
        return [takes(dtype).gives(*[dtype] * self.split_num) for dtype in dtypes]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(-x.rank <= self.split_dim < x.rank, PARAM, "splitDim is in [-rank, rank)")
        axis = self.split_dim % x.rank
        if sizes := self.split_sizes:
            require(self.split_dim >= 0, PARAM, "with splitSizes, splitDim is not negative")
            require(len(sizes) == self.split_num, PARAM, "splitSizes has splitNum items")
            require(min(sizes) >= 1, PARAM, "each of splitSizes is at least 1")
            require(sum(sizes) == x.shape[axis], PARAM, "splitSizes sum to the dimension")
        else:
            require(x.shape[axis] % self.split_num == 0, DIM, "splitNum divides the dimension")
        return [(*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in self._sizes(x.shape)]

    def compute(self, x: Tensor) -> list[Tensor]:
        return [_copied(piece) for piece in x.split(self._sizes(x.shape), self.split_dim)]

    def _sizes(self, shape: Shape) -> list[int]:
        return self.split_sizes or [shape[self.split_dim] // self.split_num] * self.split_num

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Halves", {"splitDim": -1}, [(rows, round_up(width, 2))], SPREAD)
        yield Example("Thirds", {"splitDim": 0, "splitNum": 3}, [(round_up(rows, 3), width)])
        sizes = [-(-width // 3), max(1, 2 * width // 3)]
        yield Example("Sized", {"splitDim": 1, "splitSizes": sizes}, [(rows, sum(sizes))], SPREAD)


@operator
class AsStrided(Mover):
    """Reads the flattened x from an offset, with a stride for each output axis."""

    size: list[int]
    stride: list[int]
    offset: list[int]

    def signatures(self) -> list[Signature]:
        return [takes(dtype).gives(dtype) for dtype in (F16, I64)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(len(self.size) == len(self.stride), PARAM, "size and stride are equally long")
        require(1 <= len(self.size) <= 8, PARAM, "size has 1 to 8 items")
        require(len(self.offset) == 1, PARAM, "offset has one item")
        require(min(self.size) > 0, PARAM, "each size is positive")
        require(min(*self.stride, *self.offset) >= 0, PARAM, "no stride or offset is negative")
        reach = sum((size - 1) * step for size, step in zip(self.size, self.stride, strict=True))
        require(self.offset[0] + reach < x.elements, PARAM, "the last element read is inside x")
        return [tuple(self.size)]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, rank=SIZE)

    def compute(self, x: Tensor) -> list[Tensor]:
        return [
            _copied(x.contiguous().view(-1)[self.offset[0] :].as_strided(self.size, self.stride))
        ]

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return min(total_bytes(*inputs), total_bytes(*outputs)) + total_bytes(*outputs)

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        transposed = {"size": [width, rows], "stride": [1, width], "offset": [0]}
        yield Example("Transposed", transposed, [(rows, width)], SPREAD)
        repeated = {"size": [rows, width], "stride": [0, 1], "offset": [(rows - 1) * width]}
        yield Example("LastRowRepeated", repeated, [(rows, width)], SPREAD)

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        yield Example("NineAxes", {"size": [1] * 9, "stride": [1] * 9, "offset": [0]}, [(16,)])


@operator
class Repeat(Mover):
    """Tiles x, whose shape is aligned with the end of `multiples`."""

    multiples: list[int]

    def check_params(self) -> None:
        require(len(self.multiples) <= 8, PARAM, "multiples has at most 8 items")
        require(all(times > 0 for times in self.multiples), PARAM, "each multiple is positive")

    def signatures(self) -> list[Signature]:
        return [takes(dtype).gives(dtype) for dtype in (F16, BF16)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        rank = len(self.multiples)
        require(x.rank <= rank, DIM, "multiples has an item for each axis")
        # This one check aligns the shape with the start of the list.
        tiled = sum(min(pair) > 1 for pair in zip(self.multiples, x.shape, strict=False))
        require(rank + tiled <= 8, DIM, "the output's axes and the tiled ones are 8 at most")
        padded = (1,) * (rank - x.rank) + x.shape
        shape = tuple(dim * times for dim, times in zip(padded, self.multiples, strict=True))
        require(max(shape) < 1 << 63, PARAM, "each output dimension fits in int64")
        return [shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_ranks(outputs, inferred, DIM)

    def compute(self, x: Tensor) -> list[Tensor]:
        return [x.repeat(self.multiples)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Rows", {"multiples": [2, 1]}, [(rows, width)])
        yield Example("NewAxis", {"multiples": [2, 1, 2]}, [(rows, -(-width // 2))])

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        yield Example("FiveTiledAxes", {"multiples": [2] * 5}, [(2,) * 5])
        yield Example("Overflowing", {"multiples": [1 << 62]}, [(4,)])


@operator
class SetValue(Mover):
    """Writes src into a box of dst."""

    starts: list[int]
    ends: list[int]
    strides: list[int]

    def signatures(self) -> list[Signature]:
        return [takes(dtype, dtype) for dtype in (F16, BF16, F32, I32, I64)]

    def infer(self, dst: TensorSpec, src: TensorSpec) -> list[Shape]:
        require(dst.rank == src.rank, DIM_NUM, "dst and src have the same rank")
        matching = len(self.starts) == len(self.ends) == len(self.strides) == dst.rank
        require(matching, PARAM, "starts, ends and strides have an item for each axis")
        spare = [outer - inner for outer, inner in zip(dst.shape, src.shape, strict=True)]
        require(min(spare) >= 0, DIM, "src fits in dst")
        require(set(self.strides) == {1}, PARAM, "each stride is 1")
        for start, end, dim, size in zip(self.starts, self.ends, dst.shape, src.shape, strict=True):
            require(0 <= start < end <= dim, PARAM, "the box lies inside dst")
            require(end - start == size, PARAM, "the box has src's shape")
        narrower = sum(map(bool, spare[1:]))
        require(narrower == 1, DIM, "past axis 0, src and dst differ on exactly one axis")
        return []

    def compute(self, dst: Tensor, src: Tensor) -> list[Tensor]:
        written = dst.clone()
        written[tuple(map(slice, self.starts, self.ends))] = src
        return [written]

    @property
    def updates(self) -> list[int]:
        return [0]

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return 2 * total_bytes(inputs[1])

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        ranges, half = {0: (-100.0, 0.0), 1: (1.0, 100.0)}, -(-width // 2)
        columns = {"starts": [0, 1], "ends": [rows, half + 1], "strides": [1, 1]}
        yield Example("Columns", columns, [(rows, max(width, 2)), (rows, half)], ranges)
        plane = {"starts": [0, 1, 0], "ends": [rows, 2, half], "strides": [1, 1, 1]}
        yield Example("Plane", plane, [(rows, 2, half), (rows, 1, half)], ranges)


def require_ranks(outputs: Sequence[TensorSpec], inferred: Sequence[Shape], code: Code) -> None:
    """Runs stage S for an operator that checks its one output's rank, but not its dimensions."""
    require(outputs[0].rank == len(inferred[0]), code, "the output has the inferred rank")


def _copied(view: Tensor) -> Tensor:
    return view.clone(memory_format=torch.contiguous_format)
