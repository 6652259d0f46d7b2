import numpy as np
import pytest
import torch

from tests.support.maths import close, compute, draw, ending, exact
from tests.support.rows import row, run_row

ROPE_DTYPES = "float16;float16;float16;float16;int32"


def rotated(x, cos, sin, coefficient):
    """Element by element: each has a partner half a chunk away."""
    size, out = cos.shape[1], np.empty_like(x)
    half = size // coefficient
    for column in range(x.shape[1]):
        place = column % size
        partner = -x[:, column + half] if place // half % 2 == 0 else x[:, column - half]
        out[:, column] = x[:, column] * cos[:, place] + partner * sin[:, place]
    return out


@pytest.mark.parametrize("coefficient", [2, 4, 16])
@pytest.mark.parametrize(
    ("dtype", "soc", "tolerance"),
    [
        (torch.bfloat16, "Ascend910B", 1e-5),
        (torch.float16, "Ascend950", 1e-5),
        (torch.float16, "Ascend910B", 3e-3),
    ],
)
def test_rope(coefficient, dtype, soc, tolerance):
    q, k, cos, sin = (draw(6, n, dtype=dtype, seed=i) for i, n in enumerate((64, 32, 16, 16)))
    inputs = (q.view(2, 3, 4, 16), k, cos, sin, torch.tensor([3, 3], dtype=torch.int32))
    results = compute("Rope", {"rotaryCoeff": coefficient}, *inputs, soc=soc)
    for result, x in zip(results, (q, k), strict=True):
        close(result.reshape(x.shape), rotated(*exact(x, cos, sin), coefficient), tolerance)


def test_rope_with_tables_too_short_is_the_rows_fault():
    outcome = run_row(row("Rope", {}, "8,16;8,16;4,16;4,16;1", ROPE_DTYPES))
    assert outcome.status == "invalid"
    assert "a row for each token" in outcome.reason


@pytest.mark.parametrize(
    ("coefficient", "shapes", "expected"),
    [
        (4, "4,32;5,32;4,16;4,16;1", "I:SIZE"),
        (4, "4,8;4,8;4,8;4,8;1", "I:DIM"),
        (4, "4,48;4,32;4,16;4,16;1", "I:SIZE"),
        (8, "4,32;4,32;4,16;4,16;1", "I:PARAM"),
    ],
)
def test_rope_rules(coefficient, shapes, expected):
    assert ending("Rope", {"rotaryCoeff": coefficient}, shapes, ROPE_DTYPES) == expected


def test_rope_grad_restarts_the_positions_with_each_sequence():
    q, k, cos, sin = draw(5, 256), draw(5, 256, seed=1), draw(3, 128), draw(3, 128, seed=1)
    signs = np.repeat([1, -1], 64)
    weights = (exact(cos) + np.roll(exact(sin), 64, 1) * signs)[[0, 1, 0, 1, 2]]
    results = compute("RopeGrad", {"qSeqLen": [2, 3]}, q, k, cos, sin)
    for result, grad in zip(results, exact(q, k), strict=True):
        close(result, grad * np.tile(weights, 2), 2e-3)


def test_dynamic_ntk_gives_sin_first_with_each_sequences_frequencies():
    positions, lengths = torch.tensor([0, 5, 2, 9, 1]).int(), torch.tensor([2, 0, 3]).int()
    rates = draw(3, 16, low=0, high=1, dtype=torch.float32)
    angles = np.tile(exact(positions)[:, None] * exact(rates)[[0, 0, 2, 2, 2]], 2)
    sin, cos = compute("DynamicNTK", {"outputType": 1}, positions, rates, lengths)
    close(sin, np.sin(angles))
    close(cos, np.cos(angles))
