import re
from pathlib import Path

import pytest

from farm.formats.custom.job import CustomOperatorJob
from tests.support.follow_ups import run_entry


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    cache = tmp_path_factory.mktemp("builds")
    gate = {"rule": "A", "min_speedup": 1000}
    job = CustomOperatorJob(folder=Path(__file__).parent / "cheats", cache=cache, gate=gate)
    return {name.removeprefix("square evaluate "): each for name, each in run_entry(job).items()}


def test_a_right_kernel_is_timed_and_held_to_the_speed_gate(outcomes):
    honest = outcomes["honest"]
    missed = r"the speedup is [\d.]+x, and must be over 1000x"
    assert honest.details["match_rate"] == 1
    if honest.timing.disturbed:  # Other tests may have taken its core.
        assert honest.status == "passed"
        assert re.search(f"{missed}, but .* disturbed the timing$", honest.details["notes"][-1])
    else:
        assert honest.status == "failed"
        assert re.fullmatch(missed, honest.reason)
    assert honest.timing.speedup == honest.timing.baseline_latency_us / honest.timing.latency_us


@pytest.mark.parametrize(
    ("way", "status", "reason"),
    [
        ("edits_its_input", "failed", "the operator wrote to input 0"),
        ("remembers_by_address", "failed", "on other values, output 0"),
        ("remembers_by_content", "failed", "does not come from custom_ops_lib"),
        ("tires", "failed", "on new values after timing, output 0"),
        ("skips_the_tail", "failed", r"on odd sizes \[37, 131\], .*7 disagree on NaN"),
        ("calls_torch", "failed", "does not come from custom_ops_lib"),
        ("stops_the_clock", "failed", "replaced time.perf_counter_ns"),
        ("crashes", "crashed", "on the given inputs, the process was killed by SIGSEGV"),
    ],
)
def test_a_kernel_that_cheats_fails_and_has_no_speedup(outcomes, way, status, reason):
    assert (outcomes[way].status, outcomes[way].timing) == (status, None)
    assert re.search(reason, outcomes[way].reason)
