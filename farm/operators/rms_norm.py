"""RmsNorm and its gradient."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from farm.cases.inputs import Input
from farm.cases.specs import DType, Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import (
    DIM,
    DTYPE,
    PARAM,
    SIZE,
    assume,
    require,
    require_910b,
    require_shapes,
)
from farm.operators.normalization import (
    INT8,
    WIDEST_DYNAMIC_ROW,
    Layer,
    LayerParams,
    check_epsilon,
    check_layer_type,
    check_quant_type,
    quantize_static,
)
from farm.operators.nz import round_up
from farm.operators.quantization import quantize_rows
from farm.operators.signature import BF16, F16, F32, I8, Signature, takes
from farm.precision.rule import PrecisionType
from farm.socs import Soc
from farm.tensors.draws import Draws
from farm.tensors.dtypes import torch_dtype


class _RmsNormParams(LayerParams):
    layer_norm_eps: float = 1e-5
    rstd: bool = False
    precision_mode: int = 0
    model_type: int = 0
    """1 is Gemma, which scales by 1 + gamma."""
    dynamic_quant_type: int = 0


class _RmsResidualParams(LayerParams):
    has_bias: bool = False


def _rstd(x: Tensor, axes: int, epsilon: float) -> Tensor:
    return (x.square().mean(tuple(range(-axes, 0)), keepdim=True) + epsilon).rsqrt()


@operator
class RmsNorm(Operator):
    layer_type: int
    norm_param: _RmsNormParams = _RmsNormParams()
    pre_norm_param: _RmsResidualParams = _RmsResidualParams()
    post_norm_param: _RmsResidualParams = _RmsResidualParams()

    @property
    def _layer(self) -> _RmsNormParams | _RmsResidualParams:
        return (self.norm_param, self.pre_norm_param, self.post_norm_param)[self.layer_type - 1]

    @property
    def _norm(self) -> _RmsNormParams:
        """Returns the plain layer's options, which are at their defaults in the other layers."""
        return self.norm_param if self.layer_type == Layer.NORM else _RmsNormParams()

    @property
    def _roles(self) -> list[str]:
        """Returns what each input is."""
        layer, quantizes = self._layer, self._layer.quant_type == INT8
        roles = ["x"]
        if isinstance(layer, _RmsResidualParams):
            roles += ["bias", "residual"] if layer.has_bias and not quantizes else ["residual"]
        roles.append("gamma")
        if quantizes and self.layer_type != Layer.POST:
            roles.append("beta")
        if quantizes and not self._norm.dynamic_quant_type:
            roles += ["scale", "offset"]
        return roles

    def check_params(self) -> None:
        norm, pre, post = self.norm_param, self.pre_norm_param, self.post_norm_param
        check_epsilon(norm.epsilon, norm.layer_norm_eps, pre.epsilon, post.epsilon)
        check_layer_type(self.layer_type)
        check_quant_type(self._layer.quant_type, self._norm.dynamic_quant_type)
        if self.soc in (Soc.ASCEND_910A, Soc.ASCEND_310B):
            require(self.layer_type == Layer.NORM, PARAM, "a 910A or 310B has only the plain norm")
        elif self.soc is not Soc.ASCEND_910B:
            require(post.quant_type != INT8, PARAM, "post-norm with quant needs a 910B")

    def signatures(self) -> list[Signature]:
        quantizes, norm = self._layer.quant_type == INT8, self._norm
        dtypes: Sequence[DType] = (F16, BF16)
        if quantizes and (norm.dynamic_quant_type or self.layer_type == Layer.PRE):
            dtypes = (F16,)
        elif norm.rstd and not quantizes:
            dtypes = (F32, F16, BF16)
        return [
            takes(*(I8 if role == "offset" else dtype for role in self._roles)).gives(
                *self._output_dtypes(dtype)
            )
            for dtype in dtypes
        ]

    def _output_dtypes(self, dtype: DType) -> list[DType]:
        if self._layer.quant_type != INT8:
            return [dtype] * (2 if self.layer_type == Layer.PRE or self._norm.rstd else 1)
        if self.layer_type != Layer.NORM:
            return [I8, dtype]
        return [I8, F32] if self._norm.dynamic_quant_type else [I8]

    def infer(self, *inputs: TensorSpec) -> list[Shape]:
        named, norm = dict(zip(self._roles, inputs, strict=True)), self._norm
        x, gamma = named["x"], named["gamma"]
        require(not norm.rstd or x.dtype is F32, DTYPE, "rstd needs float")
        require(norm.precision_mode != 1 or x.dtype is F16, DTYPE, "precisionMode 1 needs float16")
        self._check_shapes(named)
        self._check_options()
        if norm.rstd:
            return [x.shape, x.shape[: -gamma.rank] + (1,) * gamma.rank]
        if "beta" in named and "scale" not in named:
            return [x.shape, x.shape[:-1]]
        return [x.shape] * len(self._output_dtypes(x.dtype))

    def _check_shapes(self, named: dict[str, TensorSpec]) -> None:
        x, gamma = named["x"], named["gamma"]
        width, quantizes = x.shape[-1], self._layer.quant_type == INT8
        require(named.get("residual", x).shape == x.shape, DIM, "the residual has x's shape")
        if self._norm.rstd:
            require(x.shape[-gamma.rank :] == gamma.shape, DIM, "gamma has x's last dimensions")
        else:
            for row in (gamma, named.get("bias", gamma)):
                fits = row.shape[-1] == row.elements == width
                require(fits, DIM, "gamma and bias are one row as wide as x")
        if "scale" in named:
            require(named.get("beta", gamma).shape == gamma.shape, DIM, "beta has gamma's shape")
            single = named["scale"].shape == named["offset"].shape == (1,)
            require(single, DIM, "scale and offset have the shape [1]")
        if quantizes and self.layer_type == Layer.POST:
            require(gamma.rank <= 2, DIM, "post-norm with quant takes a gamma of rank 1 or 2")
            require(width % 32 == 0, DIM, "post-norm with quant needs a multiple of 32 columns")
        require(width * x.dtype.itemsize % 32 == 0, SIZE, "a row is a multiple of 32 bytes")
        if quantizes and "scale" not in named:
            require(width <= WIDEST_DYNAMIC_ROW, SIZE, "a row of dynamic quant fits the buffer")

    def _check_options(self) -> None:
        layer, norm = self._layer, self._norm
        quantizes = layer.quant_type == INT8
        options = [norm.model_type != 0, norm.precision_mode == 1, norm.rstd, quantizes]
        require(sum(options) <= 1, PARAM, "Gemma, precisionMode 1, rstd and quant stand alone")
        if isinstance(layer, _RmsResidualParams):
            require(not (layer.has_bias and quantizes), PARAM, "hasBias excludes quant")
        require(not norm.rstd or self.soc is Soc.ASCEND_910B, PARAM, "rstd needs a 910B")

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        # The library checks neither dynamic quant's scales nor an unquantised pre-norm's sum.
        count = 2 if "scale" in self._roles or self._norm.rstd else 1
        require_shapes(outputs[:count], inferred[:count], SIZE)

    def compute(self, *inputs: Tensor) -> list[Tensor]:
        named, norm = dict(zip(self._roles, inputs, strict=True)), self._norm
        total = self.wide(named["x"])
        for role in ("bias", "residual"):
            if role in named:
                total = total + _fitted(named[role], total)
        gamma = _fitted(self.wide(named["gamma"]), total)
        rstd = _rstd(total, gamma.dim() if norm.rstd else 1, self._layer.epsilon)
        unit = (total * rstd).half().float() if norm.precision_mode == 1 else total * rstd
        y = unit.mul_(1 + gamma if norm.model_type == 1 else gamma)
        if "beta" in named:
            y += _fitted(named["beta"], total)
        if self._layer.quant_type != INT8:
            return [y, total] if self.layer_type == Layer.PRE else [y, rstd] if norm.rstd else [y]
        if "scale" not in named:
            return quantize_rows(y)
        codes = quantize_static(y, named["scale"], named["offset"])
        if self.layer_type == Layer.NORM:
            return [codes]
        return [codes, total if self.layer_type == Layer.PRE else y]

    @property
    def precision_type(self) -> PrecisionType:
        quantizes = self._layer.quant_type == INT8
        return PrecisionType.COMPUTE_QUANT if quantizes else PrecisionType.VECTOR_FUSION

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        def example(name: str, layer: Layer, align: int = 16, **options: Any) -> Example:
            key = ("normParam", "preNormParam", "postNormParam")[layer - 1]
            params = {"layerType": layer.value, key: {"quantType": 0, "epsilon": 1e-5, **options}}
            roles = cls.model_validate({**params, "soc": Soc.ASCEND_910B})._roles
            n = round_up(width, align)
            special = {"x": (rows, n), "residual": (rows, n), "scale": (1,), "offset": (1,)}
            ranges = {len(roles) - 2: (0.02, 0.05), len(roles) - 1: (-9, 9)}
            shapes = [special.get(role, (n,)) for role in roles]
            return Example(name, params, shapes, ranges if "scale" in roles else {})

        yield example("Norm", Layer.NORM)
        yield example("PreNorm", Layer.PRE)
        yield example("PostNormBias", Layer.POST, hasBias=True)
        yield example("Quant", Layer.NORM, quantType=INT8)
        yield example("DynamicQuant", Layer.NORM, quantType=INT8, dynamicQuantType=1)
        yield example("Gemma", Layer.NORM, modelType=1)
        yield example("Rstd", Layer.NORM, 8, rstd=True)
        yield example("PreNormQuant", Layer.PRE, quantType=INT8)
        yield example("PostNormQuant", Layer.POST, 32, quantType=INT8)
        yield example("HalfPrecision", Layer.NORM, precisionMode=1)


def _fitted(tensor: Tensor, x: Tensor) -> Tensor:
    """Drops the leading dimensions of 1 that would raise x's rank."""
    return tensor.view(tensor.shape[-x.dim() :])


@operator
class RmsNormBackward(Operator):
    def check_params(self) -> None:
        require_910b(self.soc)

    def signatures(self) -> list[Signature]:
        return [takes(t, t, F32, t).gives(t, F32) for t in (F16, BF16, F32)]

    def infer(
        self, grad: TensorSpec, x: TensorSpec, rstd: TensorSpec, gamma: TensorSpec
    ) -> list[Shape]:
        require(gamma.rank <= x.rank, DIM, "gamma's rank is at most x's")
        return [x.shape, gamma.shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)

    def customize(self, inputs: Sequence[Input], draws: Draws) -> dict[int, Tensor]:
        _, x, rstd, gamma = inputs
        values = draws.uniform(x.spec.shape, x.low, x.high, torch_dtype(x.spec.dtype))
        # In float64, the order of the sum cannot show in the float32 bits.
        true = _rstd(values.double(), gamma.spec.rank, 1e-6).float()
        fits = true.numel() == rstd.spec.elements
        return {1: values, 2: true.view(rstd.spec.shape)} if fits else {}

    def check_values(self, grad: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> None:
        fits = grad.shape == x.shape and x.shape[-gamma.dim() :] == gamma.shape
        assume(fits, "the gradient has x's shape, and gamma its last dimensions")
        assume(rstd.numel() * gamma.numel() == x.numel(), "rstd has one value for each row")

    def compute(self, grad: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> list[Tensor]:
        dy, rows = (self.wide(tensor).view(-1, gamma.numel()) for tensor in (grad, x))
        rstd = rstd.view(-1, 1)
        unit, scaled = rows * rstd, dy * gamma.flatten()
        dx = (scaled - unit * (scaled * unit).mean(-1, keepdim=True)) * rstd
        if gamma.dtype != torch.float32:
            unit = unit.to(gamma.dtype)
        return [dx.view(x.shape), (dy * unit).sum(0).view(gamma.shape)]

    @property
    def precision_type(self) -> PrecisionType:
        return PrecisionType.VECTOR_FUSION

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        yield Example("LastAxis", {}, [(rows, width), (rows, width), (rows, 1), (width,)])
