"""LayerNorm, and Cohere's form of it for each attention head."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Size, Tensor

from farm.cases.specs import Shape, TensorSpec
from farm.operators.base import Example, Operator, operator
from farm.operators.checks import (
    DIM,
    DIM_NUM,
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


class _Norm(LayerParams):
    begin_norm_axis: int = 0
    begin_params_axis: int = 0
    dynamic_quant_type: int = 0


class _Residual(LayerParams):
    op_mode: int = 0
    zoom_scale_value: float = 1


@operator
class LayerNorm(Operator):
    """Inputs: x, a residual unless the layer is plain, gamma, beta, then any scale and offset."""

    layer_type: int
    norm_param: _Norm = _Norm()
    pre_norm_param: _Residual = _Residual()
    post_norm_param: _Residual = _Residual()

    @property
    def _layer(self) -> _Norm | _Residual:
        return (self.norm_param, self.pre_norm_param, self.post_norm_param)[self.layer_type - 1]

    @property
    def _quantizes(self) -> bool:
        return self._layer.quant_type == INT8

    @property
    def _plain(self) -> bool:
        return self.layer_type == Layer.NORM and not self._quantizes

    @property
    def _dynamic(self) -> bool:
        asked = self.layer_type == Layer.NORM and self.norm_param.dynamic_quant_type != 0
        return asked and self._quantizes

    def check_params(self) -> None:
        check_layer_type(self.layer_type)
        layer = self._layer
        check_epsilon(layer.epsilon)
        if isinstance(layer, _Norm):
            check_quant_type(layer.quant_type, layer.dynamic_quant_type)
        else:
            check_quant_type(layer.quant_type, 0)
            require(layer.op_mode == 0, PARAM, "opMode is 0")
        require(self.layer_type != Layer.PRE or not self._quantizes, PARAM, "pre-norm has no quant")
        require(self._plain or self.soc != Soc.ASCEND_950, PARAM, "a 950 has only the plain norm")

    def signatures(self) -> list[Signature]:
        if self._plain:
            return [takes(t, t, t).gives(t) for t in (F16, BF16, F32)]
        if self._dynamic:
            return [takes(F16, F16, F16).gives(I8, F32)]
        if self.layer_type == Layer.NORM:
            return [takes(t, t, t, t, I8).gives(I8) for t in (F16, BF16)]
        if self.layer_type == Layer.PRE:
            return [takes(t, t, t, t).gives(t, t) for t in (F16, BF16)]
        if self._quantizes:
            return [takes(F16, F16, F16, F16, F16, I8).gives(F16, I8)]
        return [takes(F16, F16, F16, F16).gives(F16)]

    def infer(self, x: TensorSpec, *others: TensorSpec) -> list[Shape]:
        width, static = x.shape[-1], self._quantizes and not self._dynamic
        if self._plain:
            axis, gamma = self.norm_param.begin_norm_axis, others[0]
            require(gamma.rank <= x.rank, DIM, "gamma's rank is at most x's")
            axes = x.rank - axis if axis >= 0 else -axis
            require(gamma.rank == axes, PARAM, "gamma spans the axes from beginNormAxis on")
        if self._dynamic:
            require(x.rank >= 2, DIM, "dynamic quant's input has rank 2 or more")
        if self.layer_type != Layer.NORM:
            require(others[0].rank == x.rank, DIM_NUM, "the residual has x's rank")
            require(others[0].shape == x.shape, DIM, "the residual has x's dimensions")
        require(self._plain or width % 16 == 0, SIZE, "a row is a multiple of 32 bytes")
        rows = others[:-2] if static else others
        require(all(row.shape[-1] == width for row in rows), SIZE, "gamma and beta are x's width")
        if static:
            single = others[-2].shape == others[-1].shape == (1,)
            require(single, SIZE, "scale and offset have the shape [1]")
        if self._dynamic:
            require(width <= WIDEST_DYNAMIC_ROW, SIZE, "a row of dynamic quant fits the buffer")
            return [x.shape, x.shape[:-1]]
        return [x.shape] * len(self.signatures()[0].outputs)

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)

    def check_values(self, x: Tensor, *others: Tensor) -> None:
        gamma, beta = others[:2] if self.layer_type == Layer.NORM else others[1:3]
        fits = gamma.numel() == beta.numel() == self._normalized_shape(x, gamma).numel()
        assume(fits, "gamma and beta have a value for each normalised element")

    def compute(self, x: Tensor, *others: Tensor) -> list[Tensor]:
        layer = self._layer
        if self._plain:
            return [self._normalize(self.operand(x), *map(self.operand, others))]
        total = self.wide(x)
        if isinstance(layer, _Residual):
            total = total.add(others[0], alpha=1 if self._quantizes else layer.zoom_scale_value)
            others = others[1:]
        y = self._normalize(total, self.wide(others[0]), self.wide(others[1]))
        if not self._quantizes:
            return [y, total] if self.layer_type == Layer.PRE else [y]
        if self._dynamic:
            return quantize_rows(y)
        codes = quantize_static(y.half().float(), *others[2:])
        return [codes] if self.layer_type == Layer.NORM else [y, codes]

    def _normalize(self, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        shape = self._normalized_shape(x, gamma)
        return F.layer_norm(x, shape, gamma.view(shape), beta.view(shape), self._layer.epsilon)

    def _normalized_shape(self, x: Tensor, gamma: Tensor) -> Size:
        return x.shape[-gamma.dim() if self._plain else -1 :]

    @property
    def precision_type(self) -> PrecisionType:
        if self._quantizes:
            return PrecisionType.COMPUTE_QUANT
        return PrecisionType.COMPUTE_FLOAT if self._plain else PrecisionType.VECTOR_FUSION

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        def example(name: str, layer: Layer, shapes: list[Shape], **options: Any) -> Example:
            key = ("normParam", "preNormParam", "postNormParam")[layer - 1]
            # ATB's own reference has no defaults for these keys.
            stated = {"quantType": 0} | ({} if layer is Layer.NORM else {"zoomScaleValue": 1})
            params = {"layerType": layer.value, key: stated | options}
            if options == {"quantType": INT8}:
                ranges = {len(shapes): (0.02, 0.05), len(shapes) + 1: (-9, 9)}
                return Example(name, params, [*shapes, (1,), (1,)], ranges)
            return Example(name, params, shapes)

        last_axis = {"beginNormAxis": 1, "beginParamsAxis": 1}
        yield example("Norm", Layer.NORM, [(rows, width), (width,), (width,)], **last_axis)
        x, row = (rows, round_up(width)), (round_up(width),)
        yield example("PreNorm", Layer.PRE, [x, x, row, row], zoomScaleValue=0.5)
        yield example("PostNorm", Layer.POST, [x, x, row, row])
        yield example("Quant", Layer.NORM, [x, row, row], quantType=INT8)
        yield example("DynamicQuant", Layer.NORM, [x, row, row], quantType=INT8, dynamicQuantType=1)
        yield example("PostNormQuant", Layer.POST, [x, x, row, row], quantType=INT8)
        plane = (2, -(-width // 2))
        yield example("TwoAxes", Layer.NORM, [(rows, *plane), plane, plane], **last_axis)


@operator
class CohereLayerNorm(Operator):
    epsilon: float = 1e-5

    def check_params(self) -> None:
        require_910b(self.soc)
        require(self.epsilon >= 2e-38, PARAM, "epsilon is positive")

    def signatures(self) -> list[Signature]:
        return [takes(dtype, dtype).gives(dtype) for dtype in (F16, BF16)]

    def infer(self, x: TensorSpec, gamma: TensorSpec) -> list[Shape]:
        require(x.rank in (3, 4), DIM, "x has rank 3 or 4")
        require(gamma.shape == x.shape[-2:], DIM, "gamma has x's last two dimensions")
        require(x.shape[-1] % 4 == 0, DIM, "the head size is a multiple of 4")
        return [x.shape]

    def check_setup(
        self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec], inferred: Sequence[Shape]
    ) -> None:
        require_shapes(outputs, inferred)

    def compute(self, x: Tensor, gamma: Tensor) -> list[Tensor]:
        return [F.layer_norm(self.wide(x), x.shape[-1:], eps=self.epsilon).mul_(gamma)]

    @classmethod
    def examples(cls, rows: int, width: int) -> Iterator[Example]:
        heads = (2, round_up(-(-width // 2), 4))
        yield Example("Tokens", {"epsilon": 1e-5}, [(rows, *heads), heads])
        yield Example("Batch", {"epsilon": 1e-5}, [(1, rows, *heads), heads])
