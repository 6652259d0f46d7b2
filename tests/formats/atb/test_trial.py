import itertools
import math

import pytest
import torch

import farm
from farm.formats.atb import tensor_dump
from tests.support.rows import add_row, row, run_row

BRIEF = {"budget_s": 0.01}
CALLS = itertools.count()


def _with(total, value):
    total.view(-1)[-1] = value
    return [total]


SPOILERS = {
    "none": lambda total, inputs: [total],
    "one value": lambda total, inputs: _with(total, total.view(-1)[-1] + 0.25),
    "nan": lambda total, inputs: _with(total, math.nan),
    "inf": lambda total, inputs: _with(total, math.inf),
    "one row": lambda total, inputs: [total[:1]],
    "extra axis": lambda total, inputs: [total[None]],
    "dtype": lambda total, inputs: [total.float()],
    "too many": lambda total, inputs: [total, total],
    "too few": lambda total, inputs: [],
    "bare": lambda total, inputs: total,
    "nothing": lambda total, inputs: None,
    "raises": lambda total, inputs: 1 / 0,
    "zeroed inputs": lambda total, inputs: [inputs[0].zero_() + inputs[1].zero_()],
    "stray write": lambda total, inputs: [total, inputs[1].view(-1)[5].add_(1)][:1],
    "output in input": lambda total, inputs: [inputs[0].copy_(total)],
    "tires": lambda total, inputs: [total + (next(CALLS) % 1_000_000 > 2)],
}


@farm.implementation("ElewiseOperation", provider="spoiler")
def add(inputs, params):
    return SPOILERS[params["spoil"]](inputs[0] + inputs[1], inputs)


def spoilt(how, shape="16,64", **cells):
    return add_row(shape=shape, params={"spoil": how}, **cells)


@pytest.fixture(autouse=True)
def rested():
    global CALLS
    CALLS = itertools.count()


def test_a_sound_plugin_passes_and_its_error_is_kept():
    outcome = run_row(spoilt("none"), provider="spoiler")
    assert (outcome.status, outcome.judged_by) == ("passed", "provider")
    assert 0 < outcome.accuracy.error_ratio < 1


@pytest.mark.parametrize("shape", ["16,64", "300,500"])
@pytest.mark.parametrize("how", sorted(SPOILERS.keys() - {"none", "tires"}))
def test_a_spoilt_result_fails(how, shape):
    outcome = run_row(spoilt(how, shape), provider="spoiler")
    assert (outcome.status, outcome.judged_by) == ("failed", "provider")
    assert outcome.accuracy is None or outcome.accuracy.error_ratio > 1


@pytest.mark.parametrize("how", ["nan", "inf", "one row", "extra axis"])
def test_it_fails_where_zeros_are_expected_too(how):
    assert run_row(spoilt(how, DataGenType="zero;zero"), provider="spoiler").status == "failed"


def test_every_repeat_must_pass():
    assert run_row(spoilt("tires"), provider="spoiler", repeats=3).status == "passed"
    assert run_row(spoilt("tires"), provider="spoiler", repeats=3).status == "failed"


@pytest.mark.parametrize("how", ["one value", "tires"])
def test_a_wrong_perf_case_has_no_latency(how):
    outcome = run_row(spoilt(how, TestType="Performance"), provider="spoiler", timing=BRIEF)
    assert (outcome.status, outcome.timing) == ("failed", None)


def test_a_baseline_gives_the_speedup():
    cells = spoilt("none", TestType="Performance")
    timing = run_row(cells, baseline="spoiler", timing=BRIEF).timing
    assert timing.speedup == timing.baseline_latency_us / timing.latency_us


@pytest.mark.parametrize(("how", "note"), [("raises", "did not run"), ("one value", "is wrong")])
def test_a_bad_baseline_costs_only_the_speedup(how, note):
    outcome = run_row(spoilt(how, TestType="Performance"), baseline="spoiler", timing=BRIEF)
    assert (outcome.status, outcome.timing.speedup) == ("passed", None)
    assert note in outcome.details["notes"][0]


def test_a_third_party_is_the_yardstick_and_its_faults_fail_no_row():
    settings = {"compare": "cross_check", "third_party": "spoiler"}
    assert run_row(spoilt("none"), **settings).status == "passed"
    assert run_row(spoilt("raises"), **settings).status == "unsupported"
    assert run_row(spoilt("raises"), third_party="spoiler").status == "passed"


def test_the_old_standard_spares_a_few_elements():
    cells = spoilt("one value", "64,64")
    assert run_row(cells, provider="spoiler", compare="old").status == "passed"


def test_what_is_not_compared_does_not_pass():
    outcome = run_row(spoilt("nan"), provider="spoiler", golden_mode="Disable")
    assert (outcome.status, outcome.accuracy) == ("skipped", None)


@pytest.mark.parametrize(
    ("second", "expected", "status", "actual"),
    [
        ("16,64", "C:NO_ERROR", "passed", "C:NO_ERROR"),
        ("16,64", "S:NO_ERROR", "passed", "S:NO_ERROR"),
        ("16,64", "E:NO_ERROR", "passed", "E:NO_ERROR"),
        ("16,64", "I:ERROR_INVALID_TENSOR_DIM", "failed", "I:NO_ERROR"),
        ("3,5", "I:ERROR_INVALID_TENSOR_DIM", "passed", "I:ERROR_INVALID_TENSOR_DIM"),
        ("3,5", "S:ERROR_INVALID_TENSOR_DIM", "failed", "I:ERROR_INVALID_TENSOR_DIM"),
        ("3,5", "NO_ERROR", "failed", "I:ERROR_INVALID_TENSOR_DIM"),
    ],
)
def test_rules_judge_a_row_that_stops(second, expected, status, actual):
    outcome = run_row(add_row(InShape=f"16,64;{second}", ExpectedError=expected))
    assert (outcome.status, outcome.actual_error, outcome.judged_by) == (status, actual, "rules")
    assert outcome.accuracy is None


def test_a_huge_case_is_refused_before_anything_is_drawn(monkeypatch):
    monkeypatch.delattr("farm.tensors.draws.Draws.uniform")
    broadcast = add_row(InShape="1000000,1;1,100000")
    for cells in (add_row(shape="1000000,100000"), broadcast):
        outcome = run_row(cells)
        assert outcome.status == "skipped"
        assert outcome.reason.startswith("too large")
    assert run_row(add_row(shape="1000000,100000", ExpectedError="I:NO_ERROR")).status == "passed"


def test_indices_out_of_range_make_the_row_invalid():
    cells = row("Gather", {}, "4,8;5", "float16;int64", DataGenType="random;random")
    assert run_row(cells | {"DataGenRange": "-1,1;50,60"}).status == "invalid"


@pytest.mark.parametrize("code", [34, 35, 36])
@pytest.mark.parametrize("shape", ["4,64", "300,320"])
def test_eight_bit_floats(code, shape):
    cells = row("Elewise", {"elewiseType": 6, "outTensorType": code}, shape)
    outcome = run_row(cells, "Ascend950")
    assert outcome.status == "passed", outcome.reason
    assert "apart" in outcome.accuracy.comparison


def test_an_optional_input_may_be_absent():
    cells = row("Elewise", {"elewiseType": 17}, "4,64;64;0", "float16;float16;int8")
    assert run_row(cells).status == "passed"


def test_generalization_ignores_the_declared_outputs():
    declared = {"OutNum": "1", "OutDType": "int8", "OutFormat": "nd", "OutShape": "3"}
    assert run_row(add_row(**declared)).status == "failed"
    assert run_row(add_row(**declared, TestType="Generalization")).status == "passed"


def test_the_seed_alone_decides_the_inputs():
    def dumped(seed):
        return run_row(add_row(), seed=seed, dump={"roles": ["in"]}).artifacts

    assert dumped(0) == dumped(0) != dumped(1)
    assert len(set(dumped(0).values())) == 2


def test_a_failure_dumps_its_tensors():
    outcome = run_row(spoilt("nan"), provider="spoiler", dump={"on_fail": True})
    assert sorted(name.split("_float")[0] for name in outcome.artifacts) == [
        *("golden_0", "input_0", "input_1", "output_0")
    ]


@pytest.mark.parametrize(
    ("recorded", "status"),
    [([[4, 6]], "passed"), ([[[4, 6]]], "passed"), ([[4, 7]], "failed"), ([[4], [6]], "failed")],
)
def test_tensor_files_give_inputs_and_the_reference(tmp_path, recorded, status):
    tensors = {"a": [[1, 2]], "b": [[3, 4]], "sum": recorded}
    for name, values in tensors.items():
        (tmp_path / f"{name}.bin").write_bytes(tensor_dump.dumps(torch.tensor(values).half()))
    files = {
        "InTensorFile": f"{tmp_path}/a.bin;{tmp_path}/b.bin",
        "OutTensorFile": f"{tmp_path}/sum.bin",
    }
    outcome = run_row(add_row(shape="1,2", **files))
    assert outcome.status == status
    assert "recorded" in outcome.reference
