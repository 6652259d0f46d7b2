import pytest

from farm.formats.custom.evaluation.verdict import _speed
from farm.formats.custom.job import CustomOperatorJob
from farm.outcome import Outcome, Status, Timing


@pytest.mark.parametrize(("disturbed", "status"), [(False, "failed"), (True, "passed")])
def test_a_disturbed_timing_is_noted_and_does_not_fail_the_gate(disturbed, status):
    timing = Timing(10, "host-clock", baseline_latency_us=11, speedup=1.1, disturbed=disturbed)
    accurate = Outcome(Status.PASSED, details={"notes": []})
    outcome = _speed(CustomOperatorJob(folder="."), accurate, timing)
    assert outcome.status == status
    assert ("disturbed" in outcome.details["notes"][-1]) == disturbed
