"""torch_npu's profiler, by its double. There a kernel takes 1.5 us, and 1 us for each MB."""

import pytest

from tests.support.ascend import on_npu, reason_of_profiling, run_npu_row
from tests.support.rows import add_row

ADD = add_row(shape="100,1000", TestType="Performance")
ADD_US = 1.5 + 0.6


def timed(method="profiler", cache="warm", double=None, **settings):
    timing = {"method": method, "cache": cache, "budget_s": 0.01}
    return run_npu_row(ADD, double, timing=timing, **settings)


def test_the_flush_and_the_markers_are_not_counted():
    timing = timed(cache="cold").timing
    assert (timing.timing_method, timing.kernel_us) == ("profiler/cold", pytest.approx(ADD_US))
    [kernel] = timing.kernels
    assert (kernel.name, kernel.core) == ("aclnnAdd_AddAiCore_Add", "AI_VECTOR_CORE")
    assert (kernel.launches, timing.pipes) == (1, {})


def test_a_kernel_that_atb_launches_itself_with_its_pipes_and_a_baseline():
    timing = timed("pipes", provider="atb", baseline="torch").timing
    assert (timing.timing_method, timing.kernels[0].name) == (
        "profiler+pipes/warm",
        "ElewiseKernel",
    )
    assert (timing.pipes["aiv_mte2"], timing.pipes["aic_mac"]) == (pytest.approx(0.71), 0)
    assert (timing.speedup, timing.host_total_us) == (pytest.approx(1), None)


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ("start", "it wrote no kernel_details.csv"),
        ("no-msprof", "'msprof' command not found"),
        ("late", "marker kernels"),
        ("untimed", "no duration for aclnnAdd_AddAiCore_Add"),
        ("cut", "cells under 9 columns"),
    ],
)
def test_a_failure_is_the_farms_error_and_never_a_time(failure, reason):
    outcome = timed(double={"profiler": failure})
    assert (outcome.status, outcome.timing, outcome.poisoned) == ("error", None, False)
    assert outcome.reason.startswith("the profiler gave no kernel time: ")
    assert reason in outcome.reason


def test_an_export_that_hangs_is_ended():
    reason = on_npu(reason_of_profiling, ADD, {}, 0.2, double={"profiler": "hang"})
    assert reason.endswith("the export of its data was stopped after 0.2 s")


def test_under_msprof_it_says_why_nothing_was_recorded():
    assert "PROFILING_MODE" in on_npu(reason_of_profiling, ADD, {"PROFILING_MODE": "dynamic"}, 60)


def test_a_kernel_that_fails_while_it_is_timed_stays_a_failure_and_closes_its_session():
    outcome = timed(provider="atb", double={"atb": "O:scribble"})
    assert (outcome.status, outcome.timing) == ("failed", None)
    assert timed().timing.kernel_us == pytest.approx(ADD_US)
