import ast
import re
from pathlib import Path

import psutil
import pytest

from farm.devices.cpu import Cpu
from farm.execution.user_code import UserFile
from farm.formats.ttk.case import as_perf
from tests.support.ascend import DOUBLES
from tests.support.ttk import e2e, kernel, run_case, run_row, to_case

CHECKOUT = DOUBLES / "ttk_checkout"
ACLNN = e2e("aclnnAdd", "((4,8),(4,8),(4,8))", output_tensor_indexes="(-1,)")


class Card(Cpu):
    """TTK opens the card, so the executor's device only has to say which it is."""

    kind = "npu"


def delegate(case, index=0, **settings):
    case = to_case(case) if isinstance(case, dict) else case
    return run_case(case, Card(index), ttk_checkout=CHECKOUT, **settings)


def steered(act=None, **result):
    return kernel(attributes=repr({"act": act, "result": result}))


def given(outcome):
    return ast.literal_eval(outcome.details["ttk"]["precision_metrics"])


def test_a_kernel_row_runs_on_the_executors_card_with_the_jobs_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "3,5")
    plugin = UserFile(Path(__file__))
    data = tmp_path / "x.bin"
    data.write_bytes(b"1234")
    row = kernel(manual_input_binaries=f"({str(data)!r},None)", priority="x", dump_file_prefix="..")
    outcome = delegate(row, 1, plugins=(plugin,), seed=7, compare="isclose", input_dist="normal")
    assert (outcome.status, outcome.timing) == ("passed", None), outcome.log
    wanted = {
        "devices": 5,
        "seed": 8,
        "compare": "close",
        "input_dist": "normal",
        "plugin": __file__,
    }
    assert given(outcome).items() >= wanted.items()


@pytest.mark.parametrize(("row", "latency"), [(kernel(), 12.5), (ACLNN, 7.5)])
def test_a_perf_case_takes_the_devices_time(row, latency):
    outcome = delegate(as_perf(to_case(row)))
    assert (outcome.status, outcome.timing.latency_us) == ("passed", latency)


def test_a_case_that_ttk_did_not_compare_is_no_pass():
    assert delegate(kernel(), golden_mode="Disable").status == "skipped"


def test_a_failure_is_diagnosed_from_dumps_that_are_not_kept():
    outcome = delegate(steered("tail"))
    assert (outcome.status, outcome.accuracy.diagnosis) == ("failed", "tail")
    assert outcome.artifacts == {}


def test_the_dumps_of_an_older_ttk_are_found(monkeypatch):
    monkeypatch.setenv("DOUBLE_TTK_OLDER", "1")
    assert delegate(steered("tail")).accuracy.diagnosis == "tail"
    [name] = delegate(kernel(), dump={"roles": ["out"]}).artifacts
    assert name.endswith("_dyn_output_0.bin")


def test_dumps_come_back_within_the_budget():
    outcome = delegate(steered("tail"), dump={"on_fail": True, "budget_mb": 0.04})
    assert list(outcome.artifacts) == ["golden_0_float32.bin", "input_dyn_0_float16.bin"]
    assert outcome.details["dumps_over_budget"] == ["output_dyn_0_float16.bin"]


@pytest.mark.parametrize(("act", "words"), [("vanish", "status 0"), ("refuse", "ASCEND_OPP_PATH")])
def test_no_result_row_is_an_error_whatever_the_exit_status(act, words):
    outcome = delegate(steered(act))
    assert outcome.status == "error"
    assert words in outcome.reason


def test_a_timeout_reaches_ttks_workers():
    outcome = delegate(steered("hang"), timeout=4)
    assert outcome.status == "timeout"
    pid = int(re.search(r"worker (\d+)", outcome.log)[1])
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_what_is_missing_is_the_reason(tmp_path):
    for outcome, words in (
        (run_row(kernel()), "--ttk-checkout"),
        (run_row(ACLNN, ttk_checkout=tmp_path), "no checkout"),
        (run_row(ACLNN, ttk_checkout=CHECKOUT), "needs an NPU"),
        (delegate(kernel(), compare="atb"), "only mixed"),
    ):
        assert outcome.status == "unsupported"
        assert words in outcome.reason


def test_another_frameworks_row_needs_its_package_allowed():
    row, allowed = e2e("tf.math.add"), {"allow_packages": ["tensorflow"]}
    assert delegate(row).status == "unsupported"
    assert delegate(row | {"golden_api": "math.sin"}, **allowed).status == "unsupported"
    assert delegate(row, **allowed).status == "passed"
