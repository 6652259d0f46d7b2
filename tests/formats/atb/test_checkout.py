import shutil
import sys

import pytest
import torch

import farm
from farm.formats.atb.checkout import Checkout
from farm.socs import DEFAULT_SOC
from tests.support.ascend import DOUBLES, run_npu_row
from tests.support.rows import add_row, row, run_row

CHECKOUT = DOUBLES / "atb_checkout"
DECLARED = {"OutNum": "1", "OutDType": "float16", "OutFormat": "nd", "OutShape": "4,8"}


@farm.implementation("PrivateOperation", provider="private")
def double(inputs, params):
    return [inputs[0] * 2]


@farm.implementation("AccumulateOperation", provider="private")
def accumulate(inputs, params):
    into = params["into"]
    return [inputs[into].add_(inputs[1 - into])]


def run(cells, **settings):
    return run_row(cells, atb_checkout=CHECKOUT, **settings)


@pytest.mark.parametrize("provider", ["torch", "private"])
def test_a_private_operator_runs_off_ascend(provider):
    cells = row("Private", {}, "4,8", **DECLARED)
    assert run_row(cells, provider=provider).status == "unsupported"
    outcome = run(cells, provider=provider)
    assert (outcome.status, outcome.accuracy.elements) == ("passed", 32), outcome.reason
    assert outcome.reference.startswith("checkout ")
    assert "torch_npu" not in sys.modules
    assert not hasattr(torch, "npu")


@pytest.mark.parametrize(
    ("params", "status"),
    [
        ({"golden": 3}, "failed"),
        ({"golden": 2.002}, "passed"),
        ({"golden": 2.002, "type": "MOVE"}, "failed"),
        ({"type": "NA"}, "passed"),
        ({"type": "RAND"}, "unsupported"),
        ({"golden": "text"}, "error"),
    ],
)
def test_its_reference_and_precision_type_decide(params, status):
    assert run(row("Private", params, "4,8", **DECLARED), provider="private").status == status


def test_it_comes_before_our_own_operator():
    assert run(add_row()).accuracy.elements == 3 * 32
    assert run(add_row(params={"sign": -1})).status == "failed"
    assert run(row("RmsNorm", {"layerType": 1}, "4,64;64")).status == "unsupported"


RELU = row("Activation", {"activationType": 1}, "4,8", "float", **DECLARED) | {"OutDType": "float"}
NZ_LINEAR = row("Linear", {"hasBias": False}, "8,64;1,4,32,16", InFormat="nd;fractal_nz")


def test_its_zero_makes_the_outputs_and_remembers_no_earlier_row():
    for fill, elements in (("customize", 5 * 32), ("random", 4 * 8)):
        cells = RELU | {"DataGenType": fill}
        native = run_npu_row(cells, provider="atb", atb_checkout=CHECKOUT)
        for outcome in (run(cells), native):
            assert (outcome.status, outcome.accuracy.elements) == ("passed", elements)


def test_a_weight_that_was_reshaped_after_its_cast_is_read_as_a_card_holds_it():
    assert run(NZ_LINEAR).status == "passed"
    for provider in ("atb", "torch"):
        old_950 = {"chip": "Ascend950PR_9599", "version": "2.12.0"}
        outcome = run_npu_row(NZ_LINEAR, old_950, provider=provider, atb_checkout=CHECKOUT)
        assert outcome.status == "passed", outcome.reason


def test_a_row_may_declare_another_shape_than_the_reference_and_inference_give():
    cells = row("Unpad", {}, "1,8;1,1;1,1;1,1", "int64;int32;int64;int32") | {
        "OutNum": "3",
        "OutDType": "int64;int32;int32",
        "OutFormat": "nd;nd;nd",
        "OutShape": "1,8;1,1;8",
    }
    for outcome in (run(cells), run_npu_row(cells, provider="atb", atb_checkout=CHECKOUT)):
        assert outcome.status == "passed", outcome.reason
        assert outcome.reference.startswith("checkout ")


def test_what_it_lacks_stays_ours():
    assert run(row("Softmax", {"axes": [-1]}, "4,8")).reference.startswith("draws")
    negative = add_row(InShape="4,8;3,5", ExpectedError="I:ERROR_INVALID_TENSOR_DIM")
    assert run(negative).status == "passed"


@pytest.mark.parametrize(("into", "status"), [(1, "passed"), (0, "failed")])
def test_only_an_input_that_it_aliases_may_be_written(into, status):
    cells = row("Accumulate", {"into": into}, "4,8;4,8", **DECLARED)
    assert run(cells, provider="private").status == status


def test_its_generators_follow_our_seed():
    def dumped(seed):
        return run(add_row(), seed=seed, dump={"roles": ["in"]}).artifacts

    assert dumped(0) == dumped(0) != dumped(1)


def test_a_huge_row_is_refused_before_its_generators_run():
    assert run(row("Private", {}, "1000000,100000")).status == "skipped"


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        (row("Private", {}, "4,8"), "passed"),
        (row("Private", {"factor": 3}, "4,8"), "failed"),
        (
            row(
                "PagedAttention",
                {"headNum": 2, "kvHeadNum": 2, "qkScale": 0.125},
                "1,2,64;2,16,2,64;2,16,2,64;1,1;1",
                "float16;float16;float16;int32;int32",
            ),
            "passed",
        ),
    ],
)
def test_with_the_native_library(cells, status):
    outcome = run_npu_row(cells, provider="atb", atb_checkout=CHECKOUT, repeats=2)
    assert outcome.status == status, outcome.reason


def test_its_reference_is_never_an_npu_result():
    assert run_npu_row(row("Private", {}, "4,8"), atb_checkout=CHECKOUT).status == "unsupported"


def test_the_module_is_found_in_a_whole_tree_and_versioned_with_its_siblings(tmp_path):
    home = shutil.copytree(CHECKOUT, tmp_path / "tests/framework/python/CsvOpsTestTool")
    before = Checkout(tmp_path, DEFAULT_SOC, on_npu=False).version
    (home / "attention.py").write_text("SCALE = 2")
    assert Checkout(tmp_path, DEFAULT_SOC, on_npu=False).version != before


def test_a_checkout_that_is_missing_or_broken_is_named(tmp_path):
    with pytest.raises(farm.FarmError, match=r"no data_generation\.py"):
        Checkout(tmp_path, DEFAULT_SOC, on_npu=False)
    (tmp_path / "data_generation.py").write_text("import a_missing_package")
    with pytest.raises(farm.FarmError, match=r"failed to load.*a_missing_package"):
        Checkout(tmp_path, DEFAULT_SOC, on_npu=False)
