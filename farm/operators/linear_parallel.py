"""LinearParallel: a matrix product between gathering its input and summing its results."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import MemoryFormat, Shape, TensorSpec
from farm.errors import Unsupported
from farm.operators.base import Example, Params, operator
from farm.operators.checks import DIM, DIM_NUM, INI_MATCH, PARAM, require
from farm.operators.collectives import PAIR, Member
from farm.operators.nz import BLOCK, from_nz, round_up, strip_width
from farm.operators.signature import BF16, F16, F32, I8, I32, I64, Signature, nz, optional, takes
from farm.operators.values import integers_for, uniform_for
from farm.precision.rule import PrecisionType
from farm.tensors.draws import Draws
from farm.tensors.dtypes import torch_dtype

_ALL_REDUCE, _REDUCE_SCATTER, _ALL_GATHER, _ALONE, _GRID, _EXPERTS_IN, _EXPERTS_OUT = range(7)
_PER_TENSOR, _PER_CHANNEL, _PER_GROUP, _PER_TOKEN = range(4)
_INTEGERS = 16
"""Drawn integers are at most this far from zero."""


class _Grid(Params):
    ag_dim: int = 0
    rs_dim: int = 0
    inner_dim_is_ag: int = 1


@operator
class LinearParallel(Member):
    """Inputs are x, weight, [bias, scale], [residual]. The bias is added before the scale."""

    backends = ("hccl", "lccl", "lcoc", "mc2")

    trans_weight: bool = True
    has_residual: bool = False
    type: int = _ALL_REDUCE
    keep_intermediate: bool = False
    quant_type: int = -1
    quant_group_size: int = 0
    out_data_type: int = -1
    grid: _Grid = Field(_Grid(), alias="twoDimTPInfo")

    @property
    def _pattern(self) -> int:
        """The backends hccl and lccl have only one pattern."""
        return self.type if self.backend in ("lcoc", "mc2") else _ALL_REDUCE

    @property
    def _quantized(self) -> bool:
        return self.backend == "lcoc" and _PER_TENSOR <= self.quant_type <= _PER_TOKEN

    def check_params(self) -> None:
        super().check_params()
        if self.backend == "lcoc":
            require(self.rank_size.bit_count() == 1, PARAM, "lcoc needs a power of two of ranks")
            require(_ALL_REDUCE <= self.type <= _EXPERTS_OUT, PARAM, "type is 0 to 6")
            if self.type in (_EXPERTS_IN, _EXPERTS_OUT) or self.quant_type == _PER_TOKEN:
                raise Unsupported("LinearParallel over experts, or quantised per token")
            kept = not self.keep_intermediate or self.type == _ALL_GATHER
            require(kept, PARAM, "keepIntermediate needs type 2")
        if self.backend == "mc2":
            require(self.type == _REDUCE_SCATTER, PARAM, "mc2 needs type 1")
            require(self.comm_mode == 1, PARAM, "mc2 needs commMode 1")
            plain = not self.has_residual and self.quant_type == -1
            require(plain, PARAM, "mc2 excludes a residual and quantisation")

    def signatures(self) -> list[Signature]:
        signatures = []
        for dtype in (F16, BF16):
            if not self._quantized:
                fractal = dtype is F16 or self.backend in ("lcoc", "mc2")
                operands = [takes(dtype, dtype), *[takes(dtype, nz(dtype))] * fractal]
            elif self.out_data_type == -1:
                operands = [takes(dtype, I8, optional(dtype), dtype)]
            elif self.out_data_type == dtype.code:
                pairs = [(weight, scale) for weight in (I8, nz(I8)) for scale in (I64, F32)]
                operands = [takes(I8, weight, optional(I32), scale) for weight, scale in pairs]
            else:
                continue
            residual, kept = [dtype] * self.has_residual, [dtype] * self.keep_intermediate
            signatures += [takes(*s.inputs, *residual).gives(dtype, *kept) for s in operands]
        return signatures

    def infer(self, x: TensorSpec, weight: TensorSpec, *lists: TensorSpec) -> list[Shape]:
        if self._quantized and self.out_data_type == F16.code:
            require(lists[1].dtype is not F32, INI_MATCH, "a float scale needs outDataType 27")
        gatherers, adders = self._group_sizes
        if self._pattern == _GRID:
            whole = gatherers > 0 and gatherers * adders == self.rank_size
            require(whole, PARAM, "agDim times rsDim is rankSize")
        k, n = self._check_product(x, weight)
        if self.backend == "mc2":
            require(x.rank == weight.rank == 2, DIM_NUM, "with mc2, x and the weight have rank 2")
            require(256 <= k < 65535, DIM, "with mc2, k is in [256, 65535)")
        if self._quantized:
            due = (-(-k // self._group(k)), 1 if self.quant_type == _PER_TENSOR else n)
            fit = all(spec.empty or _as_matrix(spec.shape) == due for spec in lists[:2])
            require(fit, DIM, "bias and scale have an item for the tensor, each channel or group")
        if self.has_residual:
            require(_as_matrix(lists[-1].shape) == (1, n), DIM, "the residual is [n] or [1, n]")
        gathered = (gatherers * x.shape[0], *x.shape[1:])
        shape = [*gathered[:-1], n]
        if self._scatters:
            axis = _scattered_axis(gathered)
            require(shape[axis] % adders == 0, DIM, "the ranks can share out the rows evenly")
            shape[axis] //= adders
        return [tuple(shape), *[gathered] * self.keep_intermediate]

    def _check_product(self, x: TensorSpec, weight: TensorSpec) -> tuple[int, int]:
        require(x.rank in (2, 3), DIM, "x has rank 2 or 3")
        ranks = (2, 3) if weight.format is MemoryFormat.ND else (2, 4)
        require(weight.rank in ranks, DIM, "the weight has rank 2; or 3, or 4 in NZ")
        require(weight.rank == 2 or weight.shape[0] == 1, DIM, "the weight has no batch")
        if weight.rank == 4:
            tiled = weight.shape[2] % BLOCK == 0
            tiled = tiled and weight.shape[3] == strip_width(weight.dtype.itemsize)
            require(tiled, DIM, "an NZ weight is made of whole tiles")
        k, n = self._matrix(torch.empty(weight.shape, device="meta")).shape
        require(k == x.shape[-1], DIM, "x and the weight have the same k")
        return k, n

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        if inputs[0].dtype is I8:
            require(self.quant_type != _PER_GROUP, PARAM, "an int8 x excludes quantType 2")
        super().check_setup(inputs, outputs, inferred)

    def _group(self, k: int) -> int:
        """Returns how many rows of the weight share a bias and a scale."""
        grouped = self.quant_type == _PER_GROUP and self.quant_group_size > 0
        return self.quant_group_size if grouped else k

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        """Keeps each rank's product within about 1, whatever the row's ranges.

        A kernel rounds the products before it sums them. Were they large, then wherever they
        cancel that rounding alone would exceed the tolerance.
        """
        x, weight, *lists = inputs
        spread = 0.75 / x.spec.shape[-1] ** 0.5
        made = {0: _centred(x, 1, draws), 1: _centred(weight, spread, draws)}
        if self._quantized:
            bias, scale = lists[:2]
            made[2] = _centred(bias, _INTEGERS / 4, draws)
            unit = spread / _INTEGERS ** (2 if x.spec.dtype is I8 else 1)
            made[3] = _scales(scale.spec, unit, draws)
        if self.has_residual:
            made[len(inputs) - 1] = _centred(lists[-1], 0.5, draws)
        return made

    @property
    def _group_sizes(self) -> tuple[int, int]:
        """Returns how many ranks gather their x, and how many sum their products."""
        return {
            _ALL_GATHER: (self.rank_size, 1),
            _ALONE: (1, 1),
            _GRID: (self.grid.ag_dim, self.grid.rs_dim),
        }.get(self._pattern, (1, self.rank_size))

    @property
    def _scatters(self) -> bool:
        return self._pattern in (_REDUCE_SCATTER, _GRID)

    def _groups(self, rank: int) -> tuple[range, range]:
        """Returns the ranks with which `rank` gathers, and those with which it sums."""
        if self._pattern == _ALONE:
            return range(rank, rank + 1), range(rank, rank + 1)
        inner = self._group_sizes[0 if self.grid.inner_dim_is_ag else 1]
        first = rank - rank % inner
        row, column = range(first, first + inner), range(rank % inner, self.rank_size, inner)
        return (row, column) if self.grid.inner_dim_is_ag else (column, row)

    def compute(self, x: Tensor, *others: Tensor) -> list[Tensor]:
        gatherers, adders = self._groups(self.rank)
        if len(gatherers) > 1:
            x = self.exchange(x.expand(self.rank_size, *x.shape))[list(gatherers)].flatten(0, 1)
        total = self._product(x, *others)
        if len(adders) > 1:
            shares = [self._share(total, rank) for rank in range(self.rank_size)]
            total = self.exchange(torch.stack(shares))[list(adders)].sum(0)
        return self._finished(total, x, others)

    def expect(self, inputs_by_rank: Sequence[Sequence[Tensor]], rank: int) -> list[Tensor]:
        def gathered(member: int) -> Tensor:
            return torch.cat([inputs_by_rank[peer][0] for peer in self._groups(member)[0]])

        products = [
            self._share(self._product(gathered(member), *inputs_by_rank[member][1:]), rank)
            for member in self._groups(rank)[1]
        ]
        total = torch.stack(products).sum(0)
        return self._finished(total, gathered(rank), inputs_by_rank[rank])

    def _matrix(self, weight: Tensor) -> Tensor:
        """Returns the weight as `[k, n]`."""
        matrix = from_nz(weight) if weight.dim() == 4 else weight
        matrix = matrix.reshape(matrix.shape[-2:])
        return matrix.T if self.trans_weight else matrix

    def _product(self, x: Tensor, weight: Tensor, *lists: Tensor) -> Tensor:
        matrix = self._matrix(weight)
        if not self._quantized:
            return x.float() @ matrix.float()
        bias, scale = lists[:2]
        scale = scale.int().view(torch.float32) if scale.dtype == torch.int64 else scale.float()
        bias = bias if bias.numel() else torch.zeros_like(scale)
        if x.dtype == torch.int8:
            return (x.float() @ matrix.float() + bias.flatten()) * scale.flatten()
        groups = torch.arange(len(matrix), device=x.device) // self._group(len(matrix))
        bias, scale = torch.atleast_2d(bias)[groups], torch.atleast_2d(scale)[groups]
        return torch.matmul(x.float(), ((matrix.float() + bias) * scale).to(x.dtype).float())

    def _share(self, product: Tensor, rank: int) -> Tensor:
        """Returns what `rank` gets of a product."""
        if not self._scatters:
            return product
        adders = self._groups(rank)[1]
        return torch.chunk(product, len(adders), _scattered_axis(product.shape))[adders.index(rank)]

    def _finished(self, total: Tensor, gathered: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]:
        total = total + inputs[-1].flatten() if self.has_residual else total
        return [total, *[gathered.clone()] * self.keep_intermediate]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.COMPUTE_FLOAT

    def reduction(self, inputs: Sequence[TensorSpec]) -> int:
        return 2 * inputs[0].shape[-1]

    def flops(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        x, weight = inputs[:2]
        gatherers, _ = self._groups(self.rank)
        return 2 * len(gatherers) * (x.numel() // x.shape[-1]) * weight.numel()

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        n, fused = min(width, 512), {**PAIR, "backend": "lcoc"}
        shapes: list[Shape] = [(round_up(rows, 2), width), (n, width)]
        yield Example("AllReduce", PAIR, shapes)
        yield Example("Residual", {**fused, "hasResidual": True}, [*shapes, (1, n)])
        yield Example("ReduceScatter", {**fused, "type": _REDUCE_SCATTER}, shapes)
        yield Example("AllGather", {**fused, "type": _ALL_GATHER, "keepIntermediate": True}, shapes)
        int8: dict[str, Any] = {**fused, "quantType": _PER_CHANNEL}
        yield Example("Int8", {**int8, "outDataType": F16.code}, [*shapes, (n,), (n,)])
        grouped = {**int8, "quantType": _PER_GROUP, "quantGroupSize": 32}
        yield Example("Int8Weight", grouped, [*shapes, *[(-(-width // 32), n)] * 2])
        grid = {**fused, "type": _GRID, "twoDimTPInfo": {"agDim": 2, "rsDim": 1}}
        yield Example("Grid", grid, shapes)
        mc2 = {**PAIR, "backend": "mc2", "type": _REDUCE_SCATTER, "commMode": 1}
        yield Example("Mc2", mc2, [(height, max(width, 256)) for height, _ in shapes])

    @classmethod
    def counterexamples(cls) -> Iterator[Example]:
        yield Example("ThreeRanks", {**PAIR, "rankSize": 3, "backend": "lcoc"}, [(2, 16), (32, 16)])
        yield Example("PartTiles", PAIR, [(2, 16), (1, 1, 31, 16)])
        int8 = {**PAIR, "backend": "lcoc", "outDataType": F16.code, "quantType": _PER_GROUP}
        yield Example("Int8PerGroup", int8, [(2, 16), (32, 16), (32,), (32,)])


def _as_matrix(shape: Shape) -> Shape:
    return (1, *shape) if len(shape) == 1 else shape


def _scattered_axis(shape: Shape) -> int:
    return int(len(shape) == 3 and shape[0] == 1)


def _centred(tensor: Input, reach: float, draws: Draws) -> Tensor:
    if tensor.spec.dtype in (I8, I32):
        return integers_for(tensor, -_INTEGERS, _INTEGERS + 1, draws)
    return uniform_for(tensor, -reach, reach, draws)


def _scales(spec: TensorSpec, unit: float, draws: Draws) -> Tensor:
    """Draws scales of 8 significant bits, which every kernel keeps.

    An int64 holds a float32 in its low word.
    """
    scales = draws.uniform(spec.shape, unit / 2, unit, torch.bfloat16).float()
    if spec.dtype is I64:
        return scales.view(torch.int32).long()
    return scales.to(torch_dtype(spec.dtype))
