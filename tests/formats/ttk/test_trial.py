import pytest
import torch

import farm
from farm.formats.ttk.case import as_perf
from farm.providers import plugins
from tests.support.ttk import e2e, run_case, run_row, tensors_of, to_case

HALF = e2e("torch.add", "((64,100),(64,100))", "float16")
QUICK = {"timing": {"budget_s": 0.01}}


def provider(kernel, op="torch.add"):
    farm.implementation(op, provider="ttk-test")(lambda inputs, params: kernel(*inputs))
    return {"provider": "ttk-test"}


def bad_tail(a, b):
    total = a + b
    total[:, 96:] = 0
    return [total]


def test_a_wrong_kernel_fails_with_a_diagnosis_and_its_tensors():
    outcome = run_row(HALF, dump={"on_fail": True}, **provider(bad_tail))
    assert (outcome.status, outcome.accuracy.diagnosis) == ("failed", "tail")
    assert outcome.accuracy.comparison.startswith("mixed")
    assert len(outcome.artifacts) == 4


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda a, b: [(a + b).float()], "dtype"),
        (lambda a, b: [(a + b).flatten()], "shape"),
        (lambda a, b: [], "0 outputs"),
        (lambda a, b: "text", "must consist of tensors"),
        (lambda a, b: [a.add_(b)], "wrote to input 0"),
        (lambda a, b: [a @ b], "cannot be multiplied"),
    ],
)
def test_a_kernel_that_breaks_its_contract_fails(kernel, words):
    outcome = run_row(HALF, **provider(kernel))
    assert outcome.status == "failed"
    assert words in outcome.reason


def test_a_write_outside_the_view_fails():
    row = e2e(
        "torch.Tensor.relu_", "((8,),)", tensor_storage_shapes="(16,)", tensor_view_strides="(2,)"
    )

    def ignores_strides(x):
        x.as_strided((16,), (1,)).relu_()

    assert run_row(row).status == "passed"
    outcome = run_row(row, **provider(ignores_strides, "torch.Tensor.relu_"))
    assert (outcome.status, outcome.reason) == (
        "failed",
        "the operator wrote outside the view of slot 0",
    )


def test_every_repeat_must_pass():
    calls = iter([True, True, True, False])
    flaky = provider(lambda a, b: [a + b] if next(calls) else bad_tail(a, b))
    assert run_row(HALF, **flaky).status == "passed"
    assert run_row(HALF, repeats=3, **flaky).status == "failed"


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        (HALF, {"golden_mode": "Disable"}),
        (HALF | {"golden_api": "disable"}, {}),
        (e2e("torch.empty_like", "((4,),)"), {}),
        (HALF | {"is_enabled": "FALSE"}, {}),
    ],
)
def test_what_was_not_compared_is_no_pass(row, settings):
    outcome = run_row(row, **settings)
    assert (outcome.status, outcome.accuracy) == ("skipped", None)


def test_a_kernel_that_raises_fails_even_without_a_reference():
    assert run_row(HALF, golden_mode="Disable", **provider(torch.mm)).status == "failed"


def test_golden_api_is_bound_by_its_own_signature():
    row = e2e("torch.Tensor.clamp_", "((4,8),)", attributes="{'min': 0}")
    assert run_row(row | {"golden_api": "torch.nn.functional.relu"}).status == "passed"
    assert run_row(row | {"golden_api": "torch.abs"}).status == "failed"
    out = e2e("torch.add", "((4,),(4,),(4,))", output_tensor_indexes="(2,)")
    assert run_row(out | {"golden_api": "torch.Tensor.add"}).status == "passed"


def test_a_farm_reference_serves_a_ttk_row(monkeypatch):
    monkeypatch.setitem(plugins.REFERENCES, "torch.add", lambda xs, params: [xs[0] + xs[1]])
    assert run_row(HALF).status == "passed"
    assert run_row(HALF | {"attributes": "{'alpha': 2}"}).status == "failed"


def test_a_narrower_output_gets_no_looser_tolerance_from_another_apis_reference():
    row = e2e("torch.add", golden_api="torch.Tensor.add")
    assert "dtype" in run_row(row, **provider(lambda a, b: [(a + b).half()])).reason


def test_the_reference_is_promoted_as_in_ttk():
    def golden(row, **settings):
        outcome, tensors = tensors_of(row, **settings)
        assert outcome.status == "passed"
        assert ("promoted" in outcome.reference) == (tensors["golden"][0].dtype != torch.float16)
        return tensors["golden"][0].dtype

    out = e2e("torch.add", "((9,),(9,),(9,))", "float16", output_tensor_indexes="(2,)")
    assert golden(HALF) == golden(out, compare="close") == torch.float16
    assert golden(HALF, golden_mode="Promote") == golden(out) == torch.float32
    assert golden(HALF, compare="cross_check", third_party="torch") == torch.float32
    bits = e2e("torch.Tensor.view", "((4,),)", "float16", attributes="{'dtype': 'float16'}")
    assert golden(bits, golden_mode="Promote") == torch.float16


def test_the_rows_tolerances_serve_close_but_not_mixed_and_the_jobs_beat_them():
    row = HALF | {"precision_tolerances": "((0.001, 0.05),)"}
    tail = provider(lambda a, b: [a + b + (torch.arange(100) >= 96)])
    assert run_row(row, **tail).status == "failed"
    assert run_row(HALF, compare="close", **tail).status == "failed"
    assert run_row(row, compare="close", **tail).status == "passed"
    assert run_row(row, compare="close", tolerance={"ptol": 0}, **tail).status == "failed"


def test_integers_are_exact_whatever_is_asked():
    row = e2e("torch.add", dtypes="int32", precision_tolerances="(9, 1)")
    off = provider(lambda a, b: [a + b + 1])
    assert run_row(row, compare="close", tolerance={"atol": 5}, **off).status == "failed"


def test_a_perf_case_is_checked_and_then_timed_beside_its_baseline():
    case = as_perf(to_case(HALF))
    timing = run_case(case, baseline="torch", **QUICK, **provider(lambda a, b: [a + b])).timing
    assert timing.speedup == timing.baseline_latency_us / timing.latency_us
    assert run_case(case, **QUICK, **provider(bad_tail)).timing is None
    assert run_row(HALF).timing is None


def test_a_wrong_baseline_gives_no_speedup_and_fails_no_row():
    outcome = run_case(as_perf(to_case(HALF)), baseline=provider(bad_tail)["provider"], **QUICK)
    assert (outcome.status, outcome.timing.speedup) == ("passed", None)
    assert "is wrong" in outcome.details["notes"][0]


def test_a_kernel_that_goes_wrong_while_it_is_timed_fails():
    calls = iter([True])
    drifting = provider(lambda a, b: [a + b] if next(calls, False) else bad_tail(a, b))
    assert run_case(as_perf(to_case(HALF)), **QUICK, **drifting).reason.startswith("while timed")


@pytest.mark.parametrize(
    ("row", "settings", "words"),
    [
        (e2e("torch_npu.npu_gelu"), {}, "only on an NPU"),
        (HALF | {"device_ids": "0,1"}, {}, "one device"),
        (e2e("torch.cdist", dtypes="float16"), {}, "torch lacks this on the cpu"),
    ],
)
def test_what_cannot_run_here_says_why(row, settings, words):
    outcome = run_row(row, **settings)
    assert outcome.status == "unsupported"
    assert words in outcome.reason


@pytest.mark.parametrize(
    "row",
    [
        e2e("torch.abs", "((10**7,10**7),)"),
        e2e("torch.zeros", "()", attributes="{'size': [10**8, 10**8]}"),
    ],
)
def test_what_cannot_fit_is_skipped(row):
    outcome = run_row(row)
    assert (outcome.status, outcome.reason[:9]) == ("skipped", "too large")
