"""Elewise: twenty element-by-element modes behind one operator."""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from itertools import dropwhile, zip_longest

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, Shape, TensorSpec
from farm.operators.base import Example, Operator, Params, operator
from farm.operators.checks import DIM, DIM_NUM, INI_MATCH, PARAM, assume, require, require_shapes
from farm.operators.quantization import quantize, quantize_rows
from farm.operators.signature import BF16, F16, F32, I8, I32, I64, Signature, optional, takes
from farm.operators.status import Code
from farm.precision.rule import PrecisionType
from farm.socs import Soc
from farm.tensors.draws import Draws


class ElewiseMode(IntEnum):
    CAST = 1
    MULS = 2
    COS = 3
    SIN = 4
    NEG = 5
    QUANT = 6
    NOT = 7
    ADD = 8
    MUL = 9
    DIV = 10
    AND = 11
    OR = 12
    LESS = 13
    GREATER = 14
    SUB = 15
    EQUAL = 16
    QUANT_PER_CHANNEL = 17
    DEQUANT_PER_CHANNEL = 18
    DYNAMIC_QUANT = 19
    TANH = 20


_HALF_MAX = 65504
_HALVES, _FLOATS = (F16, BF16), (F16, BF16, F32)

# Modes that are one torch function, with the dtypes that they take.
_SIMPLE: dict[int, tuple[Callable[..., Tensor], Sequence[DType]]] = {
    ElewiseMode.ADD: (torch.add, (*_FLOATS, I32, I64)),
    ElewiseMode.MUL: (torch.mul, _HALVES),
    ElewiseMode.SUB: (torch.sub, (*_HALVES, I64)),
    ElewiseMode.DIV: (torch.div, _FLOATS),
    ElewiseMode.COS: (torch.cos, _FLOATS),
    ElewiseMode.SIN: (torch.sin, _FLOATS),
    ElewiseMode.NEG: (torch.neg, _HALVES),
    ElewiseMode.TANH: (torch.tanh, _HALVES),
    ElewiseMode.LESS: (torch.lt, (*_FLOATS, I64)),
    ElewiseMode.GREATER: (torch.gt, (*_FLOATS, I64)),
    ElewiseMode.EQUAL: (torch.eq, _FLOATS),
    ElewiseMode.AND: (torch.logical_and, (I8,)),
    ElewiseMode.OR: (torch.logical_or, (I8,)),
    ElewiseMode.NOT: (torch.logical_not, (I8,)),
}
_TESTS = (
    ElewiseMode.LESS,
    ElewiseMode.GREATER,
    ElewiseMode.EQUAL,
    ElewiseMode.AND,
    ElewiseMode.OR,
    ElewiseMode.NOT,
)
_UNARY = (ElewiseMode.COS, ElewiseMode.SIN, ElewiseMode.NEG, ElewiseMode.TANH, ElewiseMode.NOT)
_ARITHMETIC = (ElewiseMode.ADD, ElewiseMode.SUB, ElewiseMode.MUL, ElewiseMode.MULS, ElewiseMode.DIV)
_SATURATING = (ElewiseMode.MUL, ElewiseMode.DIV)
_PER_CHANNEL = (ElewiseMode.QUANT_PER_CHANNEL, ElewiseMode.DEQUANT_PER_CHANNEL)

_CASTS = ((F16, F32), (BF16, F32), (F32, F16), (F32, BF16), (I32, I64), (I64, I32))
_CASTS_310B = ((F16, F32), (F16, BF16), (F16, I32), (F16, I64))
_CAST_TARGETS = {dtype.code: dtype for dtype in (*_FLOATS, I32, I64)}
_FLOAT8 = {t.code: t for t in (DType.HIFLOAT8, DType.FLOAT8_E5M2, DType.FLOAT8_E4M3FN)}


class _Muls(Params):
    var_attr: float = 0


class _Quant(Params):
    input_scale: float = 1
    input_offset: int = 0
    asymmetric: bool = False


@operator
class Elewise(Operator):
    elewise_type: int
    out_tensor_type: int = -1
    muls_param: _Muls = _Muls()
    quant_param: _Quant = _Quant()

    def check_params(self) -> None:
        mode = self.elewise_type
        require(ElewiseMode.CAST <= mode <= ElewiseMode.TANH, PARAM, "elewiseType is 1 to 20")
        if mode == ElewiseMode.DEQUANT_PER_CHANNEL:
            require(self.soc is Soc.ASCEND_910B, PARAM, "dequant per channel needs a 910B")
        if mode == ElewiseMode.QUANT:
            capable = self.soc in (Soc.ASCEND_910B, Soc.ASCEND_950)
            require(capable, PARAM, "quant needs a 910B or a 950")
        if mode == ElewiseMode.DYNAMIC_QUANT:
            require(not self.quant_param.asymmetric, PARAM, "dynamic quant is symmetric")

    def signatures(self) -> list[Signature]:
        mode, codes = self.elewise_type, self._codes
        match mode:
            case ElewiseMode.CAST:
                return self._casts()
            case ElewiseMode.QUANT:
                return [takes(t).gives(codes) for t in ((F16,) if codes is I8 else _HALVES)]
            case ElewiseMode.DYNAMIC_QUANT:
                return [takes(t).gives(codes, F32) for t in _HALVES]
            case ElewiseMode.QUANT_PER_CHANNEL:
                return [takes(t, t, optional(I8)).gives(I8) for t in _HALVES]
            case ElewiseMode.DEQUANT_PER_CHANNEL:
                return [takes(I8, F16, optional(I8)).gives(F16)]
        dtypes = _FLOATS if mode == ElewiseMode.MULS else _SIMPLE[mode][1]
        if self.soc is Soc.ASCEND_310B and mode in (
            ElewiseMode.MULS,
            ElewiseMode.ADD,
            ElewiseMode.MUL,
        ):
            dtypes = (F16,)
        count = 1 if mode == ElewiseMode.MULS or mode in _UNARY else 2
        return [takes(*[t] * count).gives(I8 if mode in _TESTS else t) for t in dtypes]

    def _casts(self) -> list[Signature]:
        """Casts to the named target come first, so that they decide the output's dtype."""
        pairs = _CASTS_310B if self.soc is Soc.ASCEND_310B else _CASTS
        ordered = sorted(pairs, key=lambda pair: pair[1].code != self.out_tensor_type)
        return [takes(source).gives(target) for source, target in ordered]

    @property
    def _codes(self) -> DType:
        """Returns the dtype that the quant modes give."""
        return _FLOAT8.get(self.out_tensor_type, I8) if self.soc is Soc.ASCEND_950 else I8

    def infer(self, x: TensorSpec, *others: TensorSpec) -> list[Shape]:
        mode = self.elewise_type
        if mode == ElewiseMode.CAST:
            known = self.out_tensor_type == -1 or self.out_tensor_type in _CAST_TARGETS
            require(known, PARAM, "a cast gives float16, bf16, float, int32 or int64")
        elif mode == ElewiseMode.QUANT and self.soc is not Soc.ASCEND_950:
            require(x.shape[-1] % 32 == 0, DIM, "quant's last dimension is a multiple of 32")
        elif mode == ElewiseMode.DYNAMIC_QUANT:
            require(x.rank >= 2, DIM_NUM, "dynamic quant's input has rank 2 or more")
            require(self._fits_buffer(x), DIM, "a row of dynamic quant fits the chip's buffer")
            return [x.shape, x.shape[:-1]]
        elif mode == ElewiseMode.QUANT_PER_CHANNEL and self.soc is Soc.ASCEND_950:
            scale, offset = others
            require(scale.elements == 1 or scale.rank <= x.rank, DIM_NUM, "scale's rank fits x's")
            spans = scale.elements == 1 or x.shape[-scale.rank :] == scale.shape
            require(spans, DIM, "scale is one value or has x's last dimensions")
            require(offset.empty or offset.shape == scale.shape, DIM, "offset has scale's shape")
        elif len(others) == 1:
            pairs = list(zip_longest(x.shape[::-1], others[0].shape[::-1], fillvalue=1))
            require(all(a == b or 1 in (a, b) for a, b in pairs), DIM, "the inputs broadcast")
            return [tuple(map(max, reversed(pairs)))]
        return [x.shape]

    def _fits_buffer(self, x: TensorSpec) -> bool:
        if self.soc is Soc.ASCEND_910B:
            return x.shape[-1] <= (26624 if x.dtype is F16 else 7552)
        return x.dtype is BF16 or x.shape[-1] <= 4096

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        if self.elewise_type == ElewiseMode.CAST:
            self._check_cast(inputs[0].dtype, outputs[0].dtype)
        elif self.elewise_type == ElewiseMode.QUANT_PER_CHANNEL and self.soc is Soc.ASCEND_950:
            require_shapes(outputs, inferred)

    def _check_cast(self, source: DType, target: DType) -> None:
        named = _CAST_TARGETS.get(self.out_tensor_type)
        require(named in (None, target), INI_MATCH, "a cast gives the dtype that it names")
        implied = named or source in (F16, F32)
        require(implied, Code.RT_FAIL, "only float16 and float are cast without outTensorType")
        if self.soc is Soc.ASCEND_310P:
            require(source not in (I32, I64), Code.RT_FAIL, "a 310P casts no integers")

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        if self.elewise_type != ElewiseMode.OR:
            return {}
        return {
            index: draws.integers(tensor.spec.shape, 0, 2, torch.int8)
            for index, tensor in enumerate(inputs)
            if tensor.low <= -1 or tensor.high > 1
        }

    def check_values(self, x: Tensor, *others: Tensor) -> None:
        if self.elewise_type in _PER_CHANNEL:
            fits = all(_spans_channels(row.shape, x.shape) for row in others if row.numel())
            assume(fits, "scale and offset are one value or have x's last dimensions")

    def compute(self, x: Tensor, *others: Tensor) -> list[Tensor]:
        mode = self.elewise_type
        if mode in _TESTS:
            return [_SIMPLE[mode][0](x, *others).to(torch.int8)]
        if mode in _SIMPLE:
            result = _SIMPLE[mode][0](*map(self.operand, (x, *others)))
            if mode in _SATURATING and x.dtype == torch.half and self.soc is not Soc.ASCEND_910B:
                result.clamp_(-_HALF_MAX, _HALF_MAX)
            return [result]
        if mode == ElewiseMode.MULS:
            return [self.operand(x) * self.muls_param.var_attr]
        if mode == ElewiseMode.CAST:
            return [x]
        if mode == ElewiseMode.DYNAMIC_QUANT:
            return quantize_rows(self.wide(x), self._codes)
        if mode == ElewiseMode.QUANT:
            quant = self.quant_param
            return [quantize(self.wide(x) * quant.input_scale + quant.input_offset, self._codes)]
        return [self._per_channel(x, *others)]

    def _per_channel(self, x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
        shift = self.wide(offset) if offset.numel() else 0
        if self.elewise_type == ElewiseMode.QUANT_PER_CHANNEL:
            return quantize(x / scale + shift).view(x.shape)
        return ((self.wide(x) - shift) * scale).clamp_(-_HALF_MAX, _HALF_MAX).view(x.shape)

    @property
    def pointwise(self) -> bool:
        return self.elewise_type != ElewiseMode.DYNAMIC_QUANT

    @property
    def precision_type(self) -> PrecisionType:
        mode = self.elewise_type
        if mode == ElewiseMode.CAST:
            return PrecisionType.CAST
        if mode in _TESTS:
            return PrecisionType.COMPUTE_INTEGER
        quantizes = mode == ElewiseMode.QUANT or mode >= ElewiseMode.QUANT_PER_CHANNEL
        return PrecisionType.COMPUTE_QUANT if quantizes else PrecisionType.COMPUTE_FLOAT

    def flops(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | None:
        return outputs[0].numel() if self.elewise_type in _ARITHMETIC else None

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        def example(mode: ElewiseMode, shapes: Sequence[Shape], **params: object) -> Example:
            name = mode.name.title().replace("_", "")
            ranges = dict.fromkeys(range(len(shapes)), (-3.0, 3.0))
            if mode == ElewiseMode.DIV or mode in _PER_CHANNEL:
                ranges[1] = (0.05, 0.5)
            return Example(name, {"elewiseType": mode.value, **params}, shapes, ranges)

        x = (rows, width)
        yield example(ElewiseMode.ADD, [x, x])
        yield example(ElewiseMode.MUL, [x, (width,)])
        yield example(ElewiseMode.MULS, [x], mulsParam={"varAttr": 0.125})
        yield example(ElewiseMode.CAST, [x], outTensorType=F32.code)
        yield example(ElewiseMode.DYNAMIC_QUANT, [x], quantParam={"asymmetric": False})
        yield example(ElewiseMode.QUANT, [x], quantParam={"inputScale": 20, "inputOffset": 3})
        for mode in _PER_CHANNEL:
            yield example(mode, [x, (width,), (width,)])
        for mode in map(ElewiseMode, list(_SIMPLE)[2:]):
            yield example(mode, [x] if mode in _UNARY else [x, x])


def _spans_channels(scale: Shape, x: Shape) -> bool:
    """Says whether the shape of `scale` is the end of that of `x`, apart from leading dimensions
    of 1.
    """
    channels = tuple(dropwhile(lambda dim: dim == 1, scale))
    return x[len(x) - len(channels) :] == channels
