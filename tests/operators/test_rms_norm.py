import numpy as np
import pytest
import torch

from tests.support.maths import close, compute, draw, ending, exact, same_codes

X, RESIDUAL = draw(5, 32), draw(5, 32, seed=1)
GAMMA, BETA = draw(32), draw(32, seed=1)
SCALE, OFFSET = torch.tensor([0.03125], dtype=torch.half), torch.tensor([3], dtype=torch.int8)
QUANT = {"quantType": 2}


def layer(number, **options):
    key = ("normParam", "preNormParam", "postNormParam")[number - 1]
    return {"layerType": number, key: {"epsilon": 0.25, **options}}


def unit(x):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.25)


def test_plain_and_gemma():
    x, gamma = exact(X, GAMMA)
    close(compute("RmsNorm", layer(1), X, GAMMA), unit(x) * gamma)
    close(compute("RmsNorm", layer(1, modelType=1), X, GAMMA), unit(x) * (1 + gamma))


def test_precision_mode_rounds_before_gamma():
    rounded = unit(exact(X)).astype(np.float16) * exact(GAMMA)
    close(compute("RmsNorm", layer(1, precisionMode=1), X, GAMMA), rounded)


def test_bf16_is_not_squeezed_through_float16():
    x, gamma = X.bfloat16(), torch.full((32,), 2.0**20, dtype=torch.bfloat16)
    close(compute("RmsNorm", layer(1), x, gamma), unit(exact(x)) * 2**20)


def test_a_gamma_of_higher_rank_leaves_the_outputs_rank():
    y = compute("RmsNorm", layer(1), X, GAMMA.view(1, 1, 1, 32))
    close(y, unit(exact(X)) * exact(GAMMA))


def test_rstd_covers_gammas_axes():
    x, gamma = draw(3, 2, 8, dtype=torch.float32), draw(2, 8, dtype=torch.float32)
    y, rstd = compute("RmsNorm", layer(1, rstd=True), x, gamma)
    close(rstd, ((exact(x) ** 2).mean((1, 2), keepdims=True) + 0.25) ** -0.5)
    close(y, exact(x) * rstd * exact(gamma))


def test_residual_layers():
    total = sum(exact(X, BETA, RESIDUAL))
    y, kept = compute("RmsNorm", layer(2, hasBias=True), X, BETA, RESIDUAL, GAMMA)
    close(kept, total)
    close(y, unit(total) * exact(GAMMA))
    y = compute("RmsNorm", layer(3), X, RESIDUAL, GAMMA)
    close(y, unit(sum(exact(X, RESIDUAL))) * exact(GAMMA))


def test_quantised_layers():
    x, residual, gamma, beta = exact(X, RESIDUAL, GAMMA, BETA)
    y = unit(x) * gamma + beta
    same_codes(compute("RmsNorm", layer(1, **QUANT), X, GAMMA, BETA, SCALE, OFFSET), y * 32 + 3)
    codes, scale = compute("RmsNorm", layer(1, dynamicQuantType=1, **QUANT), X, GAMMA, BETA)
    close(scale, np.abs(y).max(1) / 127)
    same_codes(codes, y / scale[:, None])

    y = unit(x + residual) * gamma
    codes, second = compute("RmsNorm", layer(2, **QUANT), X, RESIDUAL, GAMMA, BETA, SCALE, OFFSET)
    same_codes(codes, (y + beta) * 32 + 3)
    close(second, x + residual)
    codes, second = compute("RmsNorm", layer(3, **QUANT), X, RESIDUAL, GAMMA, SCALE, OFFSET)
    same_codes(codes, y * 32 + 3)
    close(second, y)


def test_backward_is_the_gradient():
    grad, x, gamma = (tensor.float() for tensor in (RESIDUAL, X, GAMMA))
    leaves = x.double().requires_grad_(), gamma.double().requires_grad_()
    rstd = (leaves[0].square().mean(-1, keepdim=True) + 1e-6) ** -0.5
    (leaves[0] * rstd * leaves[1]).backward(grad.double())
    results = compute("RmsNormBackward", {}, grad, x, rstd.detach().float(), gamma)
    for result, leaf in zip(results, leaves, strict=True):
        close(result, exact(leaf.grad))


@pytest.mark.parametrize(
    ("params", "shapes", "expected"),
    [
        (layer(1, epsilon=0), "4,16;16", "C:PARAM"),
        (layer(1, quantType=2, dynamicQuantType=2), "4,16;16;16", "C:PARAM"),
        (layer(1), "4,24;24", "I:SIZE"),
        (layer(1), "4,16;2,16", "I:DIM"),
        (layer(1, rstd=True), "4,16;16", "I:DTYPE"),
        (layer(1, modelType=1, precisionMode=1), "4,16;16", "I:PARAM"),
        (layer(1, quantType=2, dynamicQuantType=1), "4,12288;12288;12288", "ok"),
        (layer(1, quantType=2, dynamicQuantType=1), "4,12304;12304;12304", "I:SIZE"),
    ],
)
def test_rules(params, shapes, expected):
    assert ending("RmsNorm", params, shapes) == expected
