"""Activation functions, and SwiGLU fused with quantisation."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import torch
import torch.nn.functional as F
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import DIM, DIM_NUM, PARAM, require, require_shapes
from farm.operators.nz import round_up
from farm.operators.quantization import quantize_rows
from farm.operators.signature import BF16, F16, F32, I8, Signature, takes
from farm.precision.rule import PrecisionType
from farm.socs import Soc
from farm.tensors.draws import Draws
from farm.tensors.dtypes import torch_dtype


class ActivationMode(IntEnum):
    RELU = 1
    GELU = 2
    FAST_GELU = 3
    SWISH = 4
    LOG = 5
    SWIGLU = 6
    SWIGLU_BACKWARD = 7
    SIGMOID = 8
    FASTER_GELU = 9


_GATED = (ActivationMode.SWIGLU, ActivationMode.SWIGLU_BACKWARD)
_ON_950 = (ActivationMode.GELU, ActivationMode.SWISH, ActivationMode.SWIGLU, ActivationMode.SIGMOID)


def _swiglu(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return F.silu(gate).mul_(value)


def _swiglu_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    sigmoid = gate.sigmoid()
    slope = sigmoid * (1 + gate * (1 - sigmoid))
    return torch.cat([grad * value * slope, grad * gate * sigmoid], -1)


@operator
class Activation(Operator):
    activation_type: int
    scale: float = 1
    dim: int = -1
    gelu_mode: int = 0

    def check_params(self) -> None:
        mode = self.activation_type
        require(
            ActivationMode.RELU <= mode <= ActivationMode.FASTER_GELU,
            PARAM,
            "activationType is 1 to 9",
        )
        require(self.dim == -1, PARAM, "dim is -1")
        if self.soc is Soc.ASCEND_950:
            require(mode in _ON_950, PARAM, "a 950 has only gelu, swish, swiglu and sigmoid")

    def signatures(self) -> list[Signature]:
        dtypes: Sequence[DType] = (F16, BF16, F32)
        match self.activation_type:
            case ActivationMode.RELU:
                dtypes = (BF16, F32)
            case ActivationMode.SWISH if self.soc is Soc.ASCEND_950:
                dtypes = (F16, F32)
            case ActivationMode.FAST_GELU | ActivationMode.SWISH | ActivationMode.SIGMOID:
                dtypes = (F16, BF16)
            case ActivationMode.SWIGLU_BACKWARD:
                return [takes(dtype, dtype).gives(dtype) for dtype in dtypes]
        return [takes(dtype).gives(dtype) for dtype in dtypes]

    def infer(self, *inputs: TensorSpec) -> list[Shape]:
        *leading, width = inputs[0].shape
        if self.activation_type == ActivationMode.SWIGLU_BACKWARD:
            doubled = (*leading, 2 * width)
            require(inputs[1].shape == doubled, DIM, "x is twice as wide as the gradient")
            return [doubled]
        if self.activation_type == ActivationMode.SWIGLU:
            if self.soc is Soc.ASCEND_310P:
                require(width % 32 == 0, DIM, "on a 310P, swiglu's width is a multiple of 32")
            return [(*leading, width // 2)]
        return [inputs[0].shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)
        if self.activation_type == ActivationMode.SWIGLU:
            require(inputs[0].shape[-1] % 2 == 0, DIM, "swiglu's width is even")

    def compute(self, x: Tensor, *others: Tensor) -> list[Tensor]:
        match self.activation_type:
            case ActivationMode.RELU:
                return [x.relu()]
            case ActivationMode.GELU:
                if self.gelu_mode and x.device.type == "npu" and not self.soc.has.exact_gelu:
                    return [self.wide(x) * torch.special.erfc(self.wide(x) * -(0.5**0.5)) / 2]
                return [F.gelu(self.operand(x), approximate="none" if self.gelu_mode else "tanh")]
            case ActivationMode.LOG:
                return [self.operand(x).log()]
            case ActivationMode.SIGMOID:
                return [self.operand(x).sigmoid()]
            case ActivationMode.SWIGLU:
                return [_swiglu(self.wide(x))]
            case ActivationMode.SWIGLU_BACKWARD:
                return [_swiglu_backward(self.wide(x), self.wide(others[0]))]
        slope = self.scale if self.activation_type == ActivationMode.SWISH else 1.702
        return [(self.wide(x) * slope).sigmoid_().mul_(x)]

    @property
    def pointwise(self) -> bool:
        return self.activation_type not in _GATED

    @property
    def precision_type(self) -> PrecisionType:
        fused = self.activation_type in (ActivationMode.SWISH, ActivationMode.SIGMOID, *_GATED)
        return PrecisionType.VECTOR_FUSION if fused else PrecisionType.COMPUTE_FLOAT

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        def example(mode: ActivationMode, shapes: Sequence[Shape], **params: object) -> Example:
            name = mode.name.title().replace("_", "")
            values = (0.01, 50) if mode is ActivationMode.LOG else (-5, 5)
            return Example(name, {"activationType": mode.value, **params}, shapes, {0: values})

        x, half = (rows, width), -(-width // 2)
        yield example(ActivationMode.GELU, [x], geluMode=0)
        yield example(ActivationMode.SWIGLU, [(rows, 2 * half)], dim=-1)
        yield example(ActivationMode.SWISH, [x], scale=1.5)
        for mode in (
            ActivationMode.SIGMOID,
            ActivationMode.RELU,
            ActivationMode.FAST_GELU,
            ActivationMode.FASTER_GELU,
            ActivationMode.LOG,
        ):
            yield example(mode, [x])
        yield example(ActivationMode.SWIGLU_BACKWARD, [(rows, half), (rows, 2 * half)], dim=-1)


@operator
class SwigluQuant(Operator):
    quant_type: int

    def check_params(self) -> None:
        capable = self.soc in (Soc.ASCEND_910B, Soc.ASCEND_950)
        require(capable, PARAM, "the operator needs a 910B or a 950")
        require(self.quant_type == 0, PARAM, "quantType is 0")

    def signatures(self) -> list[Signature]:
        return [takes(dtype).gives(I8, F32) for dtype in (F16, BF16)]

    def infer(self, x: TensorSpec) -> list[Shape]:
        require(x.rank == 2, DIM_NUM, "x has rank 2")
        rows, width = x.shape
        require(width % 2 == 0, DIM, "the width is even")
        fits = width <= 10145 if self.soc is Soc.ASCEND_950 else round_up(width // 2) < 7864
        require(fits, DIM, "a row fits the chip's buffer")
        return [(rows, width // 2), (rows,)]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred, DIM_NUM)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        x = inputs[0].spec
        return {0: draws.uniform(x.shape, dtype=torch_dtype(x.dtype))}

    def compute(self, x: Tensor) -> list[Tensor]:
        return quantize_rows(_swiglu(self.wide(x)))

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.COMPUTE_QUANT

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("PerToken", {"quantType": 0}, [(rows, round_up(width, 2))])
