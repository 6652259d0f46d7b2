import math

import numpy as np
import pytest
import torch

from tests.support.maths import close, compute, draw, ending, exact, same_codes


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("params", "maths"),
    [
        ({"activationType": 1}, lambda x: x * (x > 0)),
        ({"activationType": 2}, tanh_gelu),
        (
            {"activationType": 2, "geluMode": 1},
            lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
        ),
        ({"activationType": 3}, lambda x: x * sigmoid(1.702 * x)),
        ({"activationType": 4, "scale": 0.5}, lambda x: x * sigmoid(x / 2)),
        ({"activationType": 6}, lambda x: x[:, :8] * sigmoid(x[:, :8]) * x[:, 8:]),
        ({"activationType": 8}, sigmoid),
        ({"activationType": 9}, lambda x: x * sigmoid(1.702 * x)),
    ],
)
def test_each_function(params, maths):
    x = draw(5, 16, low=-4, high=4, dtype=torch.bfloat16)
    close(compute("Activation", params, x), maths(exact(x)))


def test_log():
    x = draw(9, low=0.01, high=50, dtype=torch.float32)
    close(compute("Activation", {"activationType": 5}, x), np.log(exact(x)), 1e-12)


def test_swiglu_backward_is_the_gradient_of_swiglu():
    grad, x = draw(3, 8, dtype=torch.float32), draw(3, 16, dtype=torch.float32)
    leaf = x.double().requires_grad_()
    (leaf[:, :8] * leaf[:, :8].sigmoid() * leaf[:, 8:]).backward(grad.double())
    close(compute("Activation", {"activationType": 7}, grad, x), exact(leaf.grad), 1e-12)


def test_swiglu_quant():
    x = draw(6, 130)
    gate, value = np.split(exact(x), 2, axis=1)
    y = gate * sigmoid(gate) * value
    codes, scale = compute("SwigluQuant", {"quantType": 0}, x)
    close(scale, np.abs(y).max(1) / 127, 1e-7)
    same_codes(codes, y / scale[:, None])


@pytest.mark.parametrize(
    ("name", "params", "shapes", "on_910b", "on_950"),
    [
        ("Activation", {"activationType": 1}, "4,4", "I:INI_MATCH", "C:PARAM"),
        ("Activation", {"activationType": 2, "dim": 0}, "4,4", "C:PARAM", "C:PARAM"),
        ("Activation", {"activationType": 7}, "4,4;4,4", "I:DIM", "C:PARAM"),
        ("SwigluQuant", {"quantType": 0}, "2,10144", "ok", "ok"),
        ("SwigluQuant", {"quantType": 0}, "2,15712", "ok", "I:DIM"),
        ("SwigluQuant", {"quantType": 0}, "2,15714", "I:DIM", "I:DIM"),
        ("SwigluQuant", {"quantType": 0}, "2,2,64", "I:DIM_NUM", "I:DIM_NUM"),
    ],
)
def test_rules(name, params, shapes, on_910b, on_950):
    assert ending(name, params, shapes) == on_910b
    assert ending(name, params, shapes, soc="Ascend950") == on_950
