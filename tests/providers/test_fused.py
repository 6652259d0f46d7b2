import pytest

from farm.devices.cpu import Cpu
from farm.errors import FarmError
from farm.providers.fused import Fused
from tests.support.ascend import run_npu_row
from tests.support.rows import add_row, row


def rope(coefficient, q="6,128", k="6,64"):
    dtypes = "float16;" * 4 + "int32"
    return row("Rope", {"rotaryCoeff": coefficient}, f"{q};{k};6,64;6,64;1", dtypes)


@pytest.mark.parametrize(
    "cells",
    [
        *(row("Activation", {"activationType": mode}, "4,64") for mode in (2, 3, 6, 9)),
        row("Activation", {"activationType": 2, "geluMode": 1}, "4,64", "float"),
        row("Elewise", {"elewiseType": 19}, "2,4,64"),
        row("RmsNorm", {"layerType": 1, "normParam": {"epsilon": 0.5}}, "2,4,64;1,64"),
        row("RmsNorm", {"layerType": 1, "normParam": {"rstd": True}}, "2,4,64;4,64", "float"),
        row("RmsNorm", {"layerType": 2, "preNormParam": {"epsilon": 0.5}}, "4,64;4,64;64"),
        row("RmsNorm", {"layerType": 3, "postNormParam": {"epsilon": 0.5}}, "4,64;4,64;64"),
        *map(rope, (2, 4, 64)),
        rope(2, "2,3,2,64", "2,3,1,64"),
    ],
    ids=lambda cells: cells["OpName"] + cells["OpParam"],
)
def test_each_fused_mode_matches_the_reference(cells):
    outcome = run_npu_row(cells, provider="torch-npu")
    assert (outcome.status, outcome.judged_by) == ("passed", "provider"), outcome.reason


@pytest.mark.parametrize(
    "cells",
    [
        add_row(),
        row("Rope", {"rotaryCoeff": 4}, "1000,32;" * 4 + "1", "float16;" * 4 + "int32"),
        row("Softmax", {"axes": [-1]}, "4,64"),
        row("RmsNorm", {"layerType": 1, "normParam": {"modelType": 1}}, "4,64;64"),
    ],
)
def test_what_is_not_fused_does_not_run_eagerly(cells):
    assert run_npu_row(cells, provider="torch-npu").status == "unsupported"


def test_a_wrong_kernel_fails():
    cells = row("Activation", {"activationType": 6}, "4,64")
    sick = {"sick": 0, "sickness": "wrong"}
    assert run_npu_row(cells, sick, provider="torch-npu").status == "failed"


def test_it_needs_an_npu():
    with pytest.raises(FarmError, match="needs --device npu"):
        Fused(Cpu())
