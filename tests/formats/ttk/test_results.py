import pytest

from farm.errors import BadCell
from farm.formats.ttk.results import outcome

PASSED = {
    "precision_status": "PASS",
    "dyn_precision": "100%,99.5%",
    "cst_precision": "CST_OFF",
    "dyn_perf_us": "12.5",
    "perf_status": "PASS",
    "memory_oob_status": "",
}


def every_verdict(marker):
    columns = ("precision_status", "perf_status", "dyn_precision", "cst_precision")
    return dict.fromkeys(columns, marker)


COMPILED = every_verdict("COMPILE_ONLY") | {"dyn_perf_us": "SUCC"}


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ({}, "passed"),
        ({"dyn_perf_us": "----"}, "passed"),
        ({"precision_status": "FAIL"}, "failed"),
        ({"precision_status": "COMPILE_FAILURE"}, "failed"),
        ({"memory_oob_status": "FAIL"}, "failed"),
        ({"dyn_precision": "100%,6 vs 8"}, "failed"),
        ({"dyn_precision": "NO_OUTPUT"}, "failed"),
        ({"precision_status": "SKIP", "dyn_precision": "SUPPRESSED"}, "skipped"),
        ({"dyn_precision": "SUPPRESSED"}, "skipped"),
        ({"dyn_precision": ""}, "skipped"),
        ({"dyn_precision": "DYN_OPERATOR_NOT_FOUND"}, "unsupported"),
        ({"precision_status": "FAIL", "dyn_precision": "UNSUPPORTED"}, "unsupported"),
        ({"precision_status": "FAIL", "dyn_precision": "GOLDEN_TIMEOUT"}, "error"),
        ({"dyn_precision": "max diff 0.001, 3 outliers"}, "passed"),
        ({"dyn_precision": "EXACT_MATCH"}, "passed"),
        ({"precision_status": "FAIL", "dyn_precision": "cosine 0.71"}, "failed"),
        ({"cst_precision": "CST_OPERATOR_NOT_FOUND"}, "passed"),
        ({"precision_status": "FAIL", "bin_precision": "BIN_OPERATOR_NOT_FOUND"}, "failed"),
        ({"dyn_precision": "DYN_OPERATOR_NOT_FOUND", "memory_oob_status": "FAIL"}, "failed"),
        ({"dyn_precision": "DYN_OPERATOR_NOT_FOUND", "cst_precision": "COMPILE_FAILURE"}, "failed"),
        ({"dyn_precision": "SUCC", "cst_precision": "CST_OPERATOR_NOT_FOUND"}, "unsupported"),
        ({"dyn_precision": "MANUAL_DATA_PREPARED"}, "skipped"),
        ({"perf_status": "FAIL"}, "failed"),
        (COMPILED, "skipped"),
        (COMPILED | {"dyn_perf_us": "COMPILE_FAILURE"}, "failed"),
        (every_verdict("OUTPUT_GEN_FAILURE"), "error"),
        (every_verdict("TOLERANCE_INVALID"), "error"),
        ({"precision_status": ""}, "error"),
        ({"precision_status": "ERROR: no such key"}, "error"),
        ({"precision_status": "TIMEOUT"}, "timeout"),
        ({"dyn_perf_us": "AIC_ERROR"}, "crashed"),
        ({"precision_status": "Crashed at profiling stage: OnDynProfiling"}, "crashed"),
    ],
)
def test_only_a_pass_that_every_cell_bears_out_is_one(cells, status):
    result = outcome(PASSED | cells)
    assert result.status == status
    assert (result.reason is None) == (status == "passed")


def test_the_latency_is_the_devices():
    timing = outcome({"precision_status": "PASS", "api_perf_us": "90", "op_perf_us": "7.5"}).timing
    assert (timing.latency_us, timing.timing_method) == (7.5, "ttk/op_perf_us")
    assert outcome(PASSED | {"precision_status": "FAIL"}).timing is None


@pytest.mark.parametrize("cell", ["fast", "-3", "nan", "12,5"])
def test_a_time_must_be_one(cell):
    with pytest.raises(BadCell, match="dyn_perf_us"):
        outcome(PASSED | {"dyn_perf_us": cell})
