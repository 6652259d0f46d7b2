import pytest

from tests.support.ascend import run_npu_row
from tests.support.rows import add_row, row

SOFTMAX = row("Softmax", {"axes": [-1]}, "16,64")
PERF = add_row(TestType="Performance")
BRIEF = {"budget_s": 0.01}

PLUGIN = """
import farm, torch, torch_npu

@farm.implementation("ElewiseOperation", provider="odd")
def add(inputs, params):
    if params["how"] == "fault":
        torch_npu.state.raise_fault()
    if params["how"] == "greed":
        torch.empty(1 << 40, device=inputs[0].device)
    total = inputs[0] + inputs[1]
    return [total.cpu() if params["how"] == "host" else total]
"""


def test_a_perf_row_is_timed_by_events():
    outcome = run_npu_row(PERF, timing=BRIEF)
    timing = outcome.timing
    assert (outcome.status, timing.timing_method) == ("passed", "device-events/warm")
    assert (timing.peak_memory_bytes, timing.disturbed) == (16 * 64 * 2, False)


def test_a_card_that_others_use_marks_the_timing():
    assert run_npu_row(PERF, {"busy": 0}, timing=BRIEF).timing.disturbed


def test_the_exact_gelu_is_exact_where_plain_gelu_is_the_tanh_form():
    cells = row("Activation", {"activationType": 2, "geluMode": 1}, "16,64", "float")
    assert run_npu_row(cells).accuracy.error_ratio < 0.01


def test_a_refused_fall_back_is_unsupported():
    outcome = run_npu_row(SOFTMAX, {"fallback": "aten::_softmax"})
    assert (outcome.status, outcome.poisoned) == ("unsupported", False)
    assert "aten::_softmax only on the CPU" in outcome.reason


def test_a_fall_back_that_is_announced_only_once_ends_the_process():
    outcome = run_npu_row(SOFTMAX, {"fallback": "aten::_softmax", "version": "2.5.1"})
    assert (outcome.status, outcome.poisoned) == ("unsupported", True)
    assert "ran aten::_softmax on the CPU" in outcome.reason


def test_a_kernel_that_computes_on_the_host_by_itself_is_unsupported():
    outcome = run_npu_row(row("Elewise", {"elewiseType": 3}, "4,8"), {"host_kernels": "aten::cos"})
    assert (outcome.status, outcome.poisoned) == ("unsupported", True)
    assert "ran cos on the CPU" in outcome.reason


@pytest.mark.parametrize(
    ("how", "status", "poisoned"),
    [
        ("well", "passed", False),
        ("fault", "crashed", True),
        ("greed", "oom", True),
        ("host", "failed", False),
    ],
)
def test_what_a_kernel_does_to_the_device(tmp_path, how, status, poisoned):
    (tmp_path / "odd.py").write_text(PLUGIN)
    cells = add_row(params={"how": how})
    outcome = run_npu_row(cells, plugins=[tmp_path / "odd.py"], provider="odd")
    assert (outcome.status, outcome.poisoned) == (status, poisoned)


def test_a_case_too_large_for_the_card_is_refused():
    outcome = run_npu_row(add_row(shape="2048,2048"), {"memory_mb": 16})
    assert outcome.status == "skipped"
    assert "device memory" in outcome.reason
