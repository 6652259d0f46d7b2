import numpy as np
import pytest
import torch

from tests.support.maths import close, compute, draw, ending, exact, same_codes

X, SKIP, WEIGHT, SHIFT = draw(4, 48), draw(4, 48, seed=2), draw(48), draw(48, seed=2)
STEP = torch.tensor([0.0625], dtype=torch.half), torch.tensor([-5], dtype=torch.int8)


def standardised(x, axes=-1):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def normalised(x):
    return standardised(x) * exact(WEIGHT) + exact(SHIFT)


@pytest.mark.parametrize("begin", [1, -2])
def test_the_plain_norm_spans_the_trailing_axes(begin):
    x, gamma, beta = draw(3, 2, 5), draw(2, 5), draw(2, 5, seed=1)
    y = compute(
        "LayerNorm", {"layerType": 1, "normParam": {"beginNormAxis": begin}}, x, gamma, beta
    )
    close(y, standardised(exact(x), (1, 2)) * exact(gamma) + exact(beta))


def test_residual_layers_zoom_the_residual():
    total, zoom = exact(X) + exact(SKIP) / 2, {"zoomScaleValue": 0.5}
    y, kept = compute("LayerNorm", {"layerType": 2, "preNormParam": zoom}, X, SKIP, WEIGHT, SHIFT)
    close(kept, total)
    close(y, normalised(total))
    close(compute("LayerNorm", {"layerType": 3, "postNormParam": zoom}, X, SKIP, WEIGHT, SHIFT), y)


def test_quant_divides_by_the_scale_as_the_kernels_do():
    params = {"layerType": 1, "normParam": {"quantType": 2}}
    same_codes(compute("LayerNorm", params, X, WEIGHT, SHIFT, *STEP), normalised(exact(X)) * 16 - 5)
    params = {"layerType": 3, "postNormParam": {"quantType": 2}}
    y, codes = compute("LayerNorm", params, X, SKIP, WEIGHT, SHIFT, *STEP)
    close(y, normalised(exact(X) + exact(SKIP)))
    same_codes(codes, y * 16 - 5)


def test_dynamic_quant():
    params = {"layerType": 1, "normParam": {"quantType": 2, "dynamicQuantType": 1}}
    codes, scale = compute("LayerNorm", params, X, WEIGHT, SHIFT)
    y = normalised(exact(X))
    close(scale, np.abs(y).max(1) / 127)
    same_codes(codes, y / scale[:, None])


def test_cohere_normalises_each_head_by_itself():
    x, gamma = draw(3, 2, 8), draw(2, 8)
    close(compute("CohereLayerNorm", {}, x, gamma), standardised(exact(x)) * exact(gamma))


def test_rules():
    assert ending("LayerNorm", {"layerType": 1}, "4,16;16;16") == "I:PARAM"
    assert ending("LayerNorm", {"layerType": 2}, "4,24;4,24;24;24") == "I:SIZE"
    assert ending("LayerNorm", {"layerType": 2}, "4,16;1,4,16;16;16") == "I:DIM_NUM"
    assert ending("LayerNorm", {"layerType": 2}, "4,16;4,16;16;16", soc="Ascend950") == "C:PARAM"
    assert ending("CohereLayerNorm", {}, "4,2,6;2,6") == "I:DIM"
