"""What RmsNorm and LayerNorm share: three layouts of layer, each of which may quantise."""

from enum import IntEnum

from torch import Tensor

from farm.operators.base import Params
from farm.operators.checks import PARAM, require
from farm.operators.quantization import quantize

INT8 = 2
"""The quantType of a layer that quantises."""

WIDEST_DYNAMIC_ROW = 12288


class Layer(IntEnum):
    NORM = 1
    PRE = 2
    """Adds a residual, and gives the sum too."""
    POST = 3
    """Adds a residual."""


class LayerParams(Params):
    quant_type: int = 0
    epsilon: float = 1e-5


def check_layer_type(layer_type: int) -> None:
    require(Layer.NORM <= layer_type <= Layer.POST, PARAM, "layerType is 1, 2 or 3")


def check_quant_type(quant_type: int, dynamic_quant_type: int) -> None:
    require(quant_type in (0, INT8), PARAM, "quantType is 0 or 2")
    require(dynamic_quant_type != 2, PARAM, "dynamic quant is symmetric")


def check_epsilon(*epsilons: float) -> None:
    require(all(abs(value) >= 2e-38 for value in epsilons), PARAM, "epsilon is not zero")


def quantize_static(values: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    return quantize(values / scale + offset)
