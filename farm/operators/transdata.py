"""Transdata converts between the plain and the NZ layout."""

from collections.abc import Iterator, Sequence

import torch
from pydantic import Field
from torch import Tensor

from farm.cases.specs import Shape, TensorSpec
from farm.errors import Unsupported
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, PARAM, require
from farm.operators.nz import BLOCK, from_nz, round_up, strip_width, to_nz
from farm.operators.signature import BF16, F16, I8, Signature, nz, takes
from farm.operators.slicing import require_ranks
from farm.operators.values import SPREAD
from farm.precision.rule import PrecisionType
from farm.socs import Soc

_FROM_NZ, _TO_NZ = 1, 2


@operator
class Transdata(Operator):
    """Converts matrices into NZ with zero padding, or out of NZ, cropped to `outCrops`."""

    transdata_type: int = 0
    out_crops: list[int] = Field(default=[0, 0])

    def signatures(self) -> list[Signature]:
        dtypes = (F16,) if self.soc is Soc.ASCEND_310B else (F16, BF16, I8)
        if self.transdata_type == _TO_NZ:
            return [takes(dtype).gives(nz(dtype)) for dtype in dtypes]
        return [takes(nz(dtype)).gives(dtype) for dtype in dtypes if dtype is not I8]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(self.transdata_type in (_FROM_NZ, _TO_NZ), PARAM, "transdataType is 1 or 2")
        if self.transdata_type == _TO_NZ:
            require(x.rank in (2, 3), DIM, "a plain x has rank 2 or 3")
            batch, rows, columns = (1, *x.shape)[-3:]
            width = strip_width(x.dtype.itemsize)
            return [(batch, -(-columns // width), round_up(rows), width)]
        require(x.rank == 4, DIM, "an NZ x has rank 4")
        require(len(self.out_crops) == 2, PARAM, "outCrops has 2 items")
        batch, strips, rows, width = x.shape
        for crop, stored in zip(self.out_crops, (rows, strips * width), strict=True):
            require(0 <= round_up(stored) - crop < BLOCK, PARAM, "outCrops removes only padding")
        return [(batch, *self.out_crops)]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_ranks(outputs, inferred, DIM)

    def compute(self, x: Tensor) -> list[Tensor]:
        if self.transdata_type == _TO_NZ:
            return [to_nz(x.reshape(-1, *x.shape[-2:]))]
        rows, columns = self.out_crops
        cropped = from_nz(x)[:, :rows, :columns]
        if cropped.shape[1:] != (rows, columns):
            raise Unsupported("Transdata with outCrops beyond the stored matrix")
        return [cropped.clone(memory_format=torch.contiguous_format)]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.CAST

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("ToNz", {"transdataType": _TO_NZ}, [(rows, width)], SPREAD)
        stored = (1, round_up(width) // BLOCK, round_up(rows), BLOCK)
        yield Example("FromNz", {"transdataType": _FROM_NZ, "outCrops": [rows, width]}, [stored])
