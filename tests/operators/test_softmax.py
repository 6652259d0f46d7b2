import numpy as np
import pytest

from tests.support.maths import close, compute, draw, ending, exact

PACKED = {"headNum": 2, "qSeqLen": [3, 5]}
ROWS = np.cumsum([3] * 6 + [5] * 10)


@pytest.mark.parametrize("axes", [[-1], [0], [1, 2], [0, 1, 2]])
def test_softmax_is_joint_over_its_axes(axes):
    x = draw(2, 3, 4)
    powers = np.exp(exact(x))
    close(compute("Softmax", {"axes": axes}, x), powers / powers.sum(tuple(axes), keepdims=True))


def test_fast_softmax_normalises_each_packed_row():
    x = draw(ROWS[-1])
    rows = np.split(np.exp(exact(x)), ROWS[:-1])
    close(compute("FastSoftMax", PACKED, x), np.concatenate([row / row.sum() for row in rows]))


def test_fast_softmax_grad_applies_each_rows_jacobian():
    y, grad = draw(ROWS[-1], low=0, high=1), draw(ROWS[-1], seed=1)
    rows = zip(np.split(exact(y), ROWS[:-1]), np.split(exact(grad), ROWS[:-1]), strict=True)
    expected = np.concatenate([(np.diag(p) - np.outer(p, p)) @ g for p, g in rows])
    close(compute("FastSoftMaxGrad", PACKED, y, grad), expected)


@pytest.mark.parametrize("axes", [[], [0, 2], [1, 0], [-2], [3], [-1, 0]])
def test_illegal_axes(axes):
    assert ending("Softmax", {"axes": axes}, "2,3,4") == "I:PARAM"


def test_a_wrong_packed_length_has_a_code_for_each_direction():
    assert ending("FastSoftMax", PACKED, "67") == "I:SIZE"
    assert ending("FastSoftMaxGrad", PACKED, "67;67") == "I:DIM"
