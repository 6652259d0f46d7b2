"""The `torch-npu` provider: torch_npu's fused operators, for the modes that they have."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from farm.cases.specs import DType
from farm.devices.base import Device
from farm.devices.npu import Npu
from farm.errors import FarmError, Unsupported
from farm.operators import activation, elementwise
from farm.operators.normalization import Layer
from farm.operators.rms_norm import RmsNorm
from farm.operators.rotary import Rope
from farm.providers.base import PROVIDERS, Kernel, KernelRequest, Provider

_ROTARY_SIZE_LIMIT, _ROTARY_COUNT_LIMIT = 896, 1000


class Fused(Provider):
    def __init__(self, device: Device) -> None:
        if not isinstance(device, Npu):
            raise FarmError(f"provider torch-npu needs --device npu, not {device.kind}")
        super().__init__(device)
        self._torch_npu = device.extension

    def implements(self, op: str) -> bool:
        return op in _KERNELS or op.startswith("torch")

    def kernel(self, request: KernelRequest) -> Kernel:
        op = request.op
        if request.operator is None and request.torch_kernel and op.startswith("torch"):
            return request.torch_kernel  # The case names a function of torch or torch_npu.
        if op not in _KERNELS or request.operator is None:
            raise Unsupported(f"provider torch-npu has no {op}")
        kernel = _KERNELS[op](self._torch_npu, request.operator, request)
        if kernel is None:
            raise Unsupported(f"provider torch-npu lacks this mode of {op}")
        return kernel


def _activation(npu: Any, op: activation.Activation, request: KernelRequest) -> Kernel | None:
    match op.activation_type:
        case activation.ActivationMode.SWIGLU:
            return lambda x: [npu.npu_swiglu(x, dim=-1)]
        case activation.ActivationMode.FAST_GELU | activation.ActivationMode.FASTER_GELU:
            return lambda x: [npu.npu_fast_gelu(x)]
        case activation.ActivationMode.GELU:
            return lambda x: [npu.npu_gelu(x, approximate="none" if op.gelu_mode else "tanh")]
    return None


def _elewise(npu: Any, op: elementwise.Elewise, request: KernelRequest) -> Kernel | None:
    assert request.outputs
    if (
        op.elewise_type == elementwise.ElewiseMode.DYNAMIC_QUANT
        and request.outputs[0].dtype is DType.INT8
    ):
        return lambda x: npu.npu_dynamic_quant(x)
    return None


def _rms_norm(npu: Any, op: RmsNorm, request: KernelRequest) -> Kernel | None:
    if op.layer_type == Layer.NORM:
        norm = op.norm_param
        if norm.quant_type or norm.model_type or norm.precision_mode:
            return None
        if norm.rstd:
            return lambda x, gamma: npu.npu_rms_norm(x, gamma, epsilon=norm.epsilon)
        return lambda x, gamma: npu.npu_rms_norm(x, gamma.view(-1), epsilon=norm.epsilon)[:1]

    layer = op.pre_norm_param if op.layer_type == Layer.PRE else op.post_norm_param

    def add_and_norm(x: Tensor, residual: Tensor, gamma: Tensor) -> list[Tensor]:
        y, _, total = npu.npu_add_rms_norm(x, residual, gamma.view(-1), epsilon=layer.epsilon)
        return [y, total] if op.layer_type == Layer.PRE else [y]

    return None if layer.quant_type or layer.has_bias else add_and_norm


def _rope(npu: Any, op: Rope, request: KernelRequest) -> Kernel | None:
    q, _, table, *_ = request.inputs
    tokens = q.shape[0] * (q.shape[1] if q.rank == 4 else 1)
    size = table.shape[1]
    if table.dtype is not q.dtype:
        return None
    # Rotating within each half of a head is rotating the halves of two heads of half the size.
    head = (2, size // 2) if op.rotary_coeff == 4 else (1, size)
    mode = "half" if op.rotary_coeff in (2, 4) else "interleave"
    # torch_npu limits the head's size, the heads, and the tokens of a table with several rows each.
    counts = (q.elements // (tokens * size), tokens if head[0] > 1 else 1)
    if head[1] >= _ROTARY_SIZE_LIMIT or max(counts) >= _ROTARY_COUNT_LIMIT:
        return None

    def rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, _: Tensor) -> list[Tensor]:
        cos, sin = (values[:tokens].view(tokens, 1, *head) for values in (cos, sin))
        return [
            npu.npu_rotary_mul(x.view(tokens, -1, *head), cos, sin, rotary_mode=mode).view(x.shape)
            for x in (q, k)
        ]

    return rotate


_KERNELS: dict[str, Callable[[Any, Any, KernelRequest], Kernel | None]] = {
    "ActivationOperation": _activation,
    "ElewiseOperation": _elewise,
    "RmsNormOperation": _rms_norm,
    "RopeOperation": _rope,
}

PROVIDERS.add("torch-npu", Fused)
