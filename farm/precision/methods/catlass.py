"""The two checks in CATLASS's samples, and the tolerances in its guide to precision problems."""

from typing import ClassVar

from pydantic import NonNegativeInt

from farm.precision.comparison import Comparison, Elementwise, Exact
from farm.precision.methods import Method, Output, method


@method("catlass", "CompareData")
class CompareData(Method):
    compute_num: NonNegativeInt | None = None
    """The length of the sums, if not the operator's own."""

    rtol: ClassVar[float] = 1 / 256
    floor: ClassVar[float] = 1

    def comparison(self, output: Output) -> Comparison:
        if output.is_integer:
            return Exact()
        length = (output.reduction or 0) if self.compute_num is None else self.compute_num
        return Elementwise(self.rtol * (2 if length >= 2048 else 1), floor=self.floor)


@method("catlass-bf16", "CompareDataBfloat16")
class CompareDataBfloat16(CompareData):
    rtol: ClassVar[float] = 1 / 128
    floor: ClassVar[float] = 1 / 256


_TABLE = {"float32": (1e-5, 1e-6), "float16": (1e-3, 1e-4), "bfloat16": (1e-2, 1e-3)}


@method("catlass-table")
class CatlassTable(Method):
    def comparison(self, output: Output) -> Comparison:
        wide = output.dtype in ("float64", "complex64", "complex128")
        tolerances = _TABLE.get("float32" if wide else output.dtype)
        return Elementwise(*tolerances) if tolerances else Exact()
