import numpy as np
import pytest
import torch

from tests.support.maths import close, compute, draw, ending, exact, same_codes
from tests.support.rows import row, run_row


@pytest.mark.parametrize(
    ("mode", "maths"),
    [(3, np.cos), (4, np.sin), (5, np.negative), (20, np.tanh)],
)
def test_unary_modes(mode, maths):
    x = draw(3, 7)
    close(compute("Elewise", {"elewiseType": mode}, x), maths(exact(x)))


@pytest.mark.parametrize(
    ("mode", "maths"),
    [
        (8, np.add),
        (9, np.multiply),
        (10, np.divide),
        (13, np.less),
        (14, np.greater),
        (15, np.subtract),
        (16, np.equal),
    ],
)
def test_binary_modes_broadcast_both_inputs(mode, maths):
    x, y = draw(3, 1, 7), draw(5, 1)
    x[0, 0, 0] = y[0, 0]
    close(compute("Elewise", {"elewiseType": mode}, x, y), maths(*exact(x, y)))


def test_logical_modes_take_any_non_zero_as_true():
    x, y = torch.tensor([[0, 0, -3, 2], [0, 5, 0, 1]], dtype=torch.int8)
    assert compute("Elewise", {"elewiseType": 11}, x, y).tolist() == [0, 0, 0, 1]
    assert compute("Elewise", {"elewiseType": 12}, x, y).tolist() == [0, 1, 1, 1]
    assert compute("Elewise", {"elewiseType": 7}, x).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(("mode", "other"), [(9, 256), (10, 1 / 256)])
def test_float16_saturates_except_on_a_910b(mode, other):
    x, y = torch.tensor([-300.0]).half(), torch.tensor([other]).half()
    assert compute("Elewise", {"elewiseType": mode}, x, y, soc="Ascend950") == [-65504]
    cells = row("Elewise", {"elewiseType": mode}, "1;1", DataGenRange=f"300,300;{other},{other}")
    assert run_row(cells).status == "passed"


def test_muls_reads_only_the_nested_factor():
    x = draw(4)
    params = {"elewiseType": 2, "varAttr": 9, "mulsParam": {"varAttr": 0.25}}
    close(compute("Elewise", params, x), exact(x) / 4)


def test_quant_applies_its_parameters_rounds_to_even_and_saturates():
    x = torch.tensor([0.25, 0.75, -0.75, 100, -100, 0, 0, 0] * 4, dtype=torch.half)
    params = {"elewiseType": 6, "quantParam": {"inputScale": 2, "inputOffset": 2}}
    assert compute("Elewise", params, x)[:6].tolist() == [2, 4, 0, 127, -128, 2]


@pytest.mark.parametrize("with_offset", [True, False])
def test_per_channel_modes(with_offset):
    x, scale = draw(6, 32), draw(32, low=0.05, high=0.5)
    offset = draw(32 * with_offset, low=-9, high=9, dtype=torch.int8)
    shift = exact(offset) if with_offset else 0
    codes = compute("Elewise", {"elewiseType": 17}, x, scale, offset)
    same_codes(codes, exact(x) / exact(scale) + shift)
    restored = compute("Elewise", {"elewiseType": 18}, torch.tensor(codes).char(), scale, offset)
    close(restored, (codes - shift) * exact(scale))


@pytest.mark.parametrize(("code", "largest"), [(-1, 127), (34, 32768), (35, 57344), (36, 448)])
def test_dynamic_quant_fills_its_type(code, largest):
    x = draw(4, 40)
    x[1] = 0
    params = {"elewiseType": 19, "outTensorType": code}
    codes, scale = compute("Elewise", params, x, soc="Ascend950")
    close(scale, np.abs(exact(x)).max(1) / largest, 1e-7)
    close(np.abs(codes).max(1), [largest, 0, largest, largest])
    close(codes * scale[:, None], exact(x), 0.01)


@pytest.mark.parametrize("code", [34, 35, 36])
def test_float8_rows_run_on_a_950(code):
    cells = row("Elewise", {"elewiseType": 6, "outTensorType": code}, "8,33", "bf16")
    assert run_row(cells, "Ascend950").status == "passed"
    assert run_row(cells, "Ascend910B").actual_error == "I:ERROR_INVALID_TENSOR_INI_MATCH"


def test_a_scale_that_fits_no_channels_is_the_rows_fault():
    outcome = run_row(row("Elewise", {"elewiseType": 17}, "4,6;4;4", "float16;float16;int8"))
    assert outcome.status == "invalid"
    assert "InShape" in outcome.reason


@pytest.mark.parametrize(
    ("params", "shapes", "dtypes", "on_910b", "on_950"),
    [
        ({"elewiseType": 21}, "4", "float16", "C:PARAM", "C:PARAM"),
        ({"elewiseType": 8}, "4,3;4", "float16", "I:DIM", "I:DIM"),
        ({"elewiseType": 9}, "4;4", "float", "I:INI_MATCH", "I:INI_MATCH"),
        ({"elewiseType": 6}, "4,33", "float16", "I:DIM", "ok"),
        ({"elewiseType": 18}, "4;4;0", "int8;float16;int8", "ok", "C:PARAM"),
        ({"elewiseType": 19}, "64", "float16", "I:DIM_NUM", "I:DIM_NUM"),
        ({"elewiseType": 19}, "2,26624", "float16", "ok", "I:DIM"),
        ({"elewiseType": 19}, "2,26625", "float16", "I:DIM", "I:DIM"),
        ({"elewiseType": 19}, "2,7553", "bf16", "I:DIM", "ok"),
        ({"elewiseType": 1, "outTensorType": 2}, "4", "float16", "I:PARAM", "I:PARAM"),
    ],
)
def test_rules(params, shapes, dtypes, on_910b, on_950):
    assert ending("Elewise", params, shapes, dtypes) == on_910b
    assert ending("Elewise", params, shapes, dtypes, "Ascend950") == on_950
