"""Reading and writing at indices that an input gives: Gather, IndexAdd and ScatterElementsV2."""

import math
from collections.abc import Iterator, Sequence

import torch
from pydantic import Field
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, DIM_NUM, PARAM, SIZE, require, require_910b, require_shapes
from farm.operators.signature import BF16, F16, F32, I8, I32, I64, U8, Signature, takes
from farm.operators.slicing import Mover
from farm.operators.values import SPREAD, defined_if, integers_for, uniform_for, within
from farm.socs import Soc
from farm.tensors.draws import Draws
from farm.tensors.dtypes import total_bytes

_ADD, _ADD_VALID = 1, 2


@operator
class Gather(Mover):
    """`numpy.take` along an axis, separately for each place on the first `batchDims` axes."""

    axis: int = 0
    batch_dims: int = 0

    def check_params(self) -> None:
        require(0 <= self.batch_dims <= self.axis, PARAM, "batchDims is in [0, axis]")

    def signatures(self) -> list[Signature]:
        dtypes = (F16,) if self.soc is Soc.ASCEND_310B else (F16, BF16, F32, I32, I64)
        return [takes(dtype, index).gives(dtype) for index in (I64, I32) for dtype in dtypes]

    def infer(self, x: TensorSpec, indices: TensorSpec) -> list[Shape]:
        require(self.axis < x.rank, PARAM, "axis is below x's rank")
        require(self.batch_dims <= indices.rank, PARAM, "batchDims is at most the indices' rank")
        shape = self._shape(x.shape, indices.shape)
        require(len(shape) <= 8, DIM_NUM, "the output has rank 8 at most")
        shared = x.shape[: self.batch_dims] == indices.shape[: self.batch_dims]
        require(shared, DIM, "x and the indices have the same batch dimensions")
        return [shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, rank=DIM_NUM)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        x, indices = inputs
        return {
            0: uniform_for(x, -100, 100, draws),
            1: integers_for(indices, 0, x.spec.shape[self.axis], draws),
        }

    def check_values(self, x: Tensor, indices: Tensor) -> None:
        defined_if(within(indices, 0, x.shape[self.axis]), "each index lies on the axis")

    def compute(self, x: Tensor, indices: Tensor) -> list[Tensor]:
        shape = self._shape(x.shape, indices.shape)
        if not self.batch_dims:
            return [x.index_select(self.axis, indices.flatten()).view(shape)]
        batch = math.prod(x.shape[: self.batch_dims])
        source = x.reshape(batch, -1, x.shape[self.axis], math.prod(x.shape[self.axis + 1 :]))
        places = indices.long().view(batch, 1, -1, 1)
        picked = source.gather(2, places.expand(-1, source.shape[1], -1, source.shape[3]))
        return [picked.view(shape)]

    def _shape(self, x: Shape, indices: Shape) -> Shape:
        return (*x[: self.axis], *indices[self.batch_dims :], *x[self.axis + 1 :])

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        x, indices = inputs
        return min(total_bytes(x), total_bytes(*outputs)) + total_bytes(indices, *outputs)

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("Rows", {"axis": 0, "batchDims": 0}, [(rows, width), (rows,)])
        yield Example("Batched", {"axis": 1, "batchDims": 1}, [(rows, width), (rows, 8)])

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        yield Example("FlatIndices", {"axis": 2, "batchDims": 2}, [(4, 4, 4), (4,)])


@operator
class IndexAdd(Operator):
    """Adds slices into var at the indices: all of them times alpha, or only the first few."""

    index_type: int
    axis: int = 0

    def check_params(self) -> None:
        require(self.index_type in (_ADD, _ADD_VALID), PARAM, "indexType is 1 or 2")
        if self.index_type == _ADD_VALID:
            require(self.soc is Soc.ASCEND_910B, PARAM, "indexType 2 needs a 910B")
            require(self.axis == 0, PARAM, "indexType 2 needs axis 0")

    def signatures(self) -> list[Signature]:
        return [
            takes(dtype, I32, dtype, dtype if self.index_type == _ADD else I32).gives(dtype)
            for dtype in (F16, BF16)
        ]

    def infer(
        self, var: TensorSpec, indices: TensorSpec, updates: TensorSpec, scalar: TensorSpec
    ) -> list[Shape]:
        require(-var.rank <= self.axis < var.rank, PARAM, "axis is in [-rank, rank)")
        wrong_rank = DIM if self.index_type == _ADD_VALID and var.dtype is BF16 else SIZE
        if self.index_type == _ADD_VALID:
            require(var.rank == 2, wrong_rank, "with indexType 2, var has rank 2")
            require(var.shape[1] <= 8192, DIM, "with indexType 2, var is at most 8192 wide")
        require(indices.rank == 1, wrong_rank, "the indices have rank 1")
        require(updates.rank == var.rank, wrong_rank, "the updates have var's rank")
        due = list(var.shape)
        due[self.axis] = indices.elements
        require(list(updates.shape) == due, DIM, "the updates are a slice of var for each index")
        require(scalar.rank == 1, wrong_rank, "the last input has rank 1")
        require(scalar.elements == 1, DIM, "the last input has one element")
        return [var.shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, rank=DIM_NUM)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        length, count = inputs[0].spec.shape[self.axis], inputs[1].spec.elements
        indices = draws.integers((count,), 0, length)
        if self.index_type == _ADD_VALID:
            return {1: indices, 3: draws.integers((1,), 1, count + 1)}
        indices[:length] = draws.permutation(length)[:count]
        return {1: indices}

    def check_values(self, var: Tensor, indices: Tensor, updates: Tensor, scalar: Tensor) -> None:
        if self.index_type == _ADD_VALID:
            defined_if(within(scalar, 0, len(indices) + 1), "at most all the indices are valid")
            indices = indices[: int(scalar)]
        defined_if(within(indices, 0, var.shape[self.axis]), "each index lies on the axis")

    def compute(
        self, var: Tensor, indices: Tensor, updates: Tensor, scalar: Tensor
    ) -> list[Tensor]:
        if self.index_type == _ADD:
            addends = self.wide(updates) * self.wide(scalar)
        else:
            valid = int(scalar)
            indices, addends = indices[:valid], self.wide(updates[:valid])
        return [self.wide(var).index_add(self.axis, indices, addends)]

    @property
    def aliases(self) -> dict[int, int]:
        return {0: 0}

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        var, indices, updates, scalar = inputs
        if self.index_type != _ADD:
            indices, updates = indices[: int(scalar)], updates[: int(scalar)]
        return total_bytes(indices, updates) + 2 * min(total_bytes(var), total_bytes(updates))

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        shapes = [(rows, width), (rows + 1,), (rows + 1, width), (1,)]
        yield Example("Scaled", {"indexType": _ADD}, shapes)
        yield Example("Valid", {"indexType": _ADD_VALID}, shapes)
        columns = [(rows, width), (4,), (rows, 4), (1,)]
        yield Example("LastAxis", {"indexType": _ADD, "axis": -1}, columns)


@operator
class ScatterElementsV2(Operator):
    """Assigns or adds each update to the element of its row that its index names."""

    improved_inputs = (1,)

    axis: int = -1
    mode: int = Field(0, alias="reduction")

    def check_params(self) -> None:
        require_910b(self.soc)
        require(self.axis == -1, PARAM, "axis is -1")
        require(self.mode in (0, 1), PARAM, "reduction is 0 or 1")

    def signatures(self) -> list[Signature]:
        dtypes = (F16, BF16, F32, I8, U8, I32)
        return [takes(dtype, index, dtype) for index in (I32, I64) for dtype in dtypes]

    def infer(self, x: TensorSpec, indices: TensorSpec, updates: TensorSpec) -> list[Shape]:
        require(x.rank == indices.rank, DIM, "x and the indices have the same rank")
        require(indices.shape == updates.shape, DIM, "the updates have the indices' shape")
        require(indices.shape[1:-1] == x.shape[1:-1], DIM, "the middle dimensions are x's")
        fits = indices.shape[0] <= x.shape[0] and indices.shape[-1] <= x.shape[-1]
        require(fits, DIM, "the first and last dimensions are at most x's")
        return []

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        return {1: integers_for(inputs[1], 0, inputs[0].spec.shape[-1], draws)}

    def check_values(self, x: Tensor, indices: Tensor, updates: Tensor) -> None:
        defined_if(within(indices, 0, x.shape[-1]), "each index lies on the axis")

    def compute(self, x: Tensor, indices: Tensor, updates: Tensor) -> list[Tensor]:
        if self.mode == 0:
            return [x.scatter(-1, indices.long(), updates)]
        if x.is_floating_point():
            x, updates = self.wide(x), self.wide(updates)
        return [x.scatter_add(-1, indices.long(), updates)]

    @property
    def updates(self) -> list[int]:
        return [0]

    def reconcile(
        self, inputs: Sequence[Tensor], actual: Sequence[Tensor], expected: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """Of several assignments to one element, any may come last."""
        if self.mode:
            return expected
        x, places, updates = inputs[0], inputs[1].long(), inputs[2]
        landed = (actual[0].gather(-1, places) == updates).int()
        legal = torch.zeros_like(x, dtype=torch.int32).scatter_add(-1, places, landed).bool()
        return [torch.where(legal, actual[0], expected[0]), *expected[1:]]

    def bytes_moved(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        x, indices, updates = inputs
        touched = min(x.numel(), indices.numel()) * x.itemsize
        return total_bytes(indices, updates) + touched * (2 if self.mode else 1)

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        shapes = [(rows, width), *[(rows, -(-width // 8))] * 2]
        yield Example("Assign", {"reduction": 0}, shapes, SPREAD | {2: (-10, 10)})
        yield Example("Add", {"reduction": 1}, shapes, SPREAD | {2: (-10, 10)})

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        yield Example("NarrowMiddle", {}, [(4, 4, 4), (4, 2, 4), (4, 2, 4)])
