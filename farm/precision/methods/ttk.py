"""What TTK's methods share, and the three that its switches by dtype lead to."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

from farm.errors import FarmError
from farm.precision.comparison import Block, CodesApart, Comparison, Elementwise, Exact
from farm.precision.methods import Method, Output, method, named

Share = Annotated[float, Field(ge=0, le=1)]


def applied(name: str, dtype: str) -> type[Method]:
    """Returns the method that TTK really uses for this dtype when it is asked for `name`."""
    asked = named(name)
    if not issubclass(asked, Switched) or asked is Binary:
        return asked
    if dtype.startswith(("int", "uint", "bool", "float4", "float8_e8m0")):
        return Binary
    if dtype.startswith("complex"):
        return Close
    return Requant if dtype == "hifloat8" else asked


class Switched(Method):
    """A method that some dtypes overrule."""

    def comparison(self, output: Output) -> Comparison:
        kind = applied(self.name, output.dtype)
        return self.own(output) if isinstance(self, kind) else kind().comparison(output)

    def own(self, output: Output) -> Comparison:
        raise NotImplementedError


@method("binary", "bin", "binary_equal")
class Binary(Switched):
    def own(self, output: Output) -> Comparison:
        return Exact() if output.is_integer else _SameBits()


class _SameBits(Exact):
    def _differs(self, block: Block) -> np.ndarray:
        differs = block.error > 0
        for part in (np.real, np.imag):
            differs |= np.signbit(part(block.actual)) != np.signbit(part(block.expected))
        return differs

    def _limit_text(self) -> str:
        return "equal bits"


_CLOSE = {
    "float16": 1e-3,
    "bfloat16": 1e-3,
    "complex32": 1e-3,
    "float8_e4m3fn": 0.25,
    "float8_e5m2": 0.5,
}


@method("close", "isclose")
class Close(Switched):
    rtol: NonNegativeFloat | None = None
    atol: NonNegativeFloat = 1e-8
    ptol: Share | None = None

    def own(self, output: Output) -> Comparison:
        default = _CLOSE.get(output.dtype, 1e-4)
        rtol = default if self.rtol is None else self.rtol
        ptol = default if self.ptol is None else self.ptol
        return Elementwise(rtol, self.atol, ptol=ptol) if rtol or self.atol else Exact(ptol=ptol)


@method("requant")
class Requant(Switched):
    ptol: Share | None = None

    def own(self, output: Output) -> Comparison:
        if output.dtype in ("float8_e5m2", "float8_e4m3fn", "hifloat8"):
            return CodesApart(dtype=output.dtype, ptol=0.001 if self.ptol is None else self.ptol)
        return Elementwise(atol=1, ptol=self.ptol or 0)


@method("quant")
class Quant(Method):
    ptol: Share = 0

    def comparison(self, output: Output) -> Comparison:
        if output.dtype not in ("int8", "uint8"):
            raise FarmError(f"quant compares int8 and uint8 outputs, not {output.dtype}")
        return Elementwise(atol=1, ptol=self.ptol)
