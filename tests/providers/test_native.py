import json
import shutil

import pytest
import torch

from farm.errors import FarmError
from farm.formats.loading import load
from farm.providers.host_data import host_data
from tests.support.ascend import DOUBLES, atb_versions, run_npu_row
from tests.support.rows import add_row, row

PERF = add_row(TestType="Performance")
BRIEF = {"budget_s": 0.01}


def run(cells, spoilt="", **settings):
    return run_npu_row(cells, {"atb": spoilt}, provider="atb", **settings)


@pytest.mark.parametrize(
    "cells",
    [
        add_row(),
        add_row(OutNum="1", OutDType="float16", OutFormat="nd", OutShape="1024"),
        row("IndexAdd", {"indexType": 1}, "8,64;4;4,64;1", "float16;int32;float16;float16"),
        row("Linear", {"hasBias": False}, "8,64;1,4,32,16", InFormat="nd;fractal_nz"),
        row("Linear", {"hasBias": False}, "2,8,64;2,4,32,16", InFormat="nd;fractal_nz"),
        row("Transdata", {"transdataType": 2}, "20,40"),
        row("SetValue", {"starts": [0, 0], "ends": [2, 32], "strides": [1, 1]}, "4,64;2,32"),
        row("AllReduce", {"rank": 0, "rankSize": 1}, "4,8"),
        add_row(shape="2,3,2,4,8"),
        add_row(OutNum="1", OutDType="float16", OutFormat="nd", OutShape="2,2,2,2,64"),
    ],
    ids=[
        *("inferred", "reshaped", "aliased", "nz", "batched nz", "nz output", "in place"),
        *("ordered", "rank 5", "rank 5 output"),
    ],
)
def test_rows_pass_again_and_again(cells):
    outcome = run(cells, repeats=3)
    assert (outcome.status, outcome.judged_by) == ("passed", "provider"), outcome.reason
    assert outcome.accuracy.elements


@pytest.mark.parametrize("version", ["", "2.12.0"])
@pytest.mark.parametrize(
    "cells",
    [
        row("Linear", {"hasBias": False}, "8,64;1,4,32,16", InFormat="nd;fractal_nz"),
        row("Linear", {"hasBias": False}, "8,64;32,64", InFormat="nd;fractal_nz"),
        row("Transdata", {"transdataType": 2}, "20,40"),
    ],
    ids=["reshaped", "matrix", "output"],
)
def test_a_950_never_copies_an_nz_tensor_itself(cells, version):
    double = {"chip": "Ascend950PR_9599", "version": version}
    outcome = run_npu_row(cells, double, provider="atb", repeats=2)
    assert outcome.status == "passed", outcome.reason


def test_an_nz_input_that_was_written_is_made_anew_on_a_950():
    cells = row("Linear", {"hasBias": False}, "8,64;1,4,32,16", InFormat="nd;fractal_nz")
    double = {"chip": "Ascend950PR_9599", "atb": "O:scribble"}
    outcome = run_npu_row(cells | {"TestType": "Performance"}, double, provider="atb", timing=BRIEF)
    assert outcome.reason.startswith("while timed: the operator wrote to input 1")


@pytest.mark.parametrize("memory_format", ["nhwc", "ncdhw", "nc1hwc0"])
def test_a_declared_format_reaches_the_library(memory_format):
    ending = "I:ERROR_INVALID_TENSOR_INI_MATCH"
    assert run(add_row(InFormat=f"nd;{memory_format}")).actual_error == ending


@pytest.mark.parametrize("stage", "CISE")
def test_the_native_status_is_the_verdict(stage):
    ending = f"{stage}:ERROR_CANN_ERROR"
    refused = run(add_row(), f"{stage}:12")
    assert (refused.status, refused.actual_error) == ("failed", ending)
    expected = run(add_row(ExpectedError=ending), f"{stage}:12")
    assert (expected.status, expected.judged_by) == ("passed", "provider")
    assert run(add_row(ExpectedError=ending)).actual_error == f"{stage}:NO_ERROR"


def test_a_row_that_stops_early_reaches_no_later_stage():
    assert run(add_row(ExpectedError="S:NO_ERROR"), "E:abort").status == "passed"


@pytest.mark.parametrize(
    ("spoilt", "status", "poisoned"),
    [
        ("C:raise", "failed", False),
        ("I:99", "failed", False),
        ("E:26", "oom", True),
        ("E:4", "failed", True),
        ("E:fault", "crashed", True),
    ],
)
def test_a_library_that_misbehaves(spoilt, status, poisoned):
    outcome = run(add_row(), spoilt)
    assert (outcome.status, outcome.poisoned) == (status, poisoned)


def test_an_operator_that_the_farm_lacks_has_statuses_but_never_a_precision_pass():
    refused = row("Private", {}, "4,8", "int8", ExpectedError="I:ERROR_INVALID_TENSOR_INI_MATCH")
    assert run(refused).status == "passed"
    assert run(row("Private", {}, "4,8"), "C:abort").status == "unsupported"


def test_host_values_that_only_a_checkout_can_make_are_not_blamed_on_the_library():
    cells = row("AllGatherV", {}, "4,8;1;2;2;8", "float16;int64;int64;int64;float16")
    outcome = run(cells | {"ExpectedError": "S:NO_ERROR"}, "C:abort")
    assert outcome.status == "unsupported"
    assert "--atb-checkout" in outcome.reason


def test_a_perf_row_has_both_clocks():
    outcome = run(PERF, timing=BRIEF, baseline="torch")
    assert outcome.details["host_times_us"] == {"setup": 30, "execute": 20, "sync": 50}
    assert (outcome.status, outcome.timing.host_total_us) == ("passed", 100)
    assert outcome.timing.speedup > 0
    assert outcome.timing.peak_memory_bytes == 4096  # The workspace, which torch never sees.


def test_a_timed_call_that_hides_its_failure_gives_no_latency():
    outcome = run(PERF, "O:3", timing=BRIEF)
    assert (outcome.status, outcome.timing) == ("failed", None)
    assert outcome.reason.startswith("while timed")


def test_a_format_that_the_card_quietly_drops_is_unsupported():
    cells = row("Linear", {"hasBias": False}, "8,64;32,64", InFormat="nd;fractal_nz")
    assert run_npu_row(cells, {"base_formats_only": 1}, provider="atb").status == "unsupported"


def test_the_version_follows_every_library(tmp_path):
    home = shutil.copytree(DOUBLES / "atb", tmp_path / "atb")
    before = atb_versions(home)
    (home / "lib" / "libatb.so").write_text("new kernels")
    assert atb_versions(home) != before


def test_a_library_that_is_missing_or_broken_is_named(tmp_path):
    with pytest.raises(FarmError, match="`testframework` build"):
        atb_versions(tmp_path)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libatb_test_framework.so").write_text("junk")
    with pytest.raises(FarmError, match=r"does not load.*invalid ELF"):
        atb_versions(tmp_path)


@pytest.mark.parametrize(
    ("op", "params", "count", "data"),
    [
        ("SelfAttention", {"calcType": 3}, 4, {"seqLen": [3]}),
        ("SelfAttention", {"calcType": 3, "maskType": 2}, 6, {"seqLen": [4], "maskType": 2}),
        ("SelfAttention", {}, 9, {"tokenOffset": [6], "seqLen": [7]}),
        ("SelfAttention", {"kvcacheCfg": 1}, 7, {"tokenOffset": [4], "seqLen": [5]}),
        ("SelfAttention", {"calcType": 4}, 7, {"CalcType": 4, "seqLen": [5], "kvSeqLen": [6]}),
        ("PagedAttention", {"mlaVHeadSize": 64}, 4, {"contextLens": [3], "mlaVHeadSize": 64}),
        (
            "PagedAttention",
            {"maskType": 3, "calcType": 1},
            7,
            {"contextLens": [4], "qLens": [6], "maskType": 3},
        ),
        (
            "MultiLatentAttention",
            {"calcType": 1, "cacheMode": 2},
            7,
            {"contextLens": [5], "qSeqlen": [6], "cacheType": 1},
        ),
        ("AllGatherV", {}, 5, {"sendCount": 1, "recvCounts": [2], "rdispls": [3]}),
        ("RmsNormWithStride", {}, 3, {"strides": [2]}),
        ("Linear", {}, 2, {}),
    ],
)
def test_host_data_takes_the_right_inputs(op, params, count, data):
    inputs = [torch.tensor([index]) for index in range(count)]
    assert json.loads(json.dumps(host_data(f"{op}Operation", params, inputs))) == data


def test_real_attention_rows_get_their_host_data(real_data):
    files = [real_data / "atb/cases/apitest" / f"{op}_attention.csv" for op in ("self", "paged")]
    modes = {
        (case.op, len(case.inputs)): case
        for case in sorted(load(files).cases, key=lambda case: -case.elements)
        if case.expected_error == "NO_ERROR"
        and case.applies_to("Ascend910B")
        and case.elements < 2_000_000
    }
    assert len(modes) > 3
    for case in modes.values():
        assert run(case.definition()).status == "passed", case.where
