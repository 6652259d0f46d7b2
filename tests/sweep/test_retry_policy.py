import pytest

from farm.cluster.tasks import Attempt, Purpose, Task, Uncertainty
from farm.outcome import Outcome, Place, Status
from farm.socs import DEFAULT_SOC
from farm.sweep.retry_policy import MOST_LOSSES, RowAttempts, decide
from tests.support.rows import add_row, to_case

PLACE = Place("cpu", DEFAULT_SOC, "cpu", device_id="a0")
PASS, FAIL, ERROR = ((status, None) for status in (Status.PASSED, Status.FAILED, Status.ERROR))
LOST, VANISHED = (Status.ERROR, Uncertainty.LOST), (Status.CRASHED, Uncertainty.UNEXPLAINED)


def play(*events, retries=0, looks_slower=False):
    """The row's final status and decision, and each attempt's task. It must end with the events."""
    task, earlier, tasks, final = (
        Task(to_case(add_row()), DEFAULT_SOC, 1),
        RowAttempts(),
        [],
        None,
    )
    for status, uncertainty in events:
        tasks.append(task)
        attempt = Attempt(task, PLACE, Outcome(status), uncertainty, after_others=not task.alone)
        decision = decide(attempt, earlier, retries=retries, looks_slower=looks_slower)
        earlier = decision.so_far
        final, task = (status, decision) if decision.stands else final, decision.again
    assert task is None
    return *final, tasks


@pytest.mark.parametrize(
    ("events", "retries", "status", "flaky"),
    [
        ([FAIL], 0, Status.FAILED, False),
        ([FAIL, FAIL, PASS], 2, Status.PASSED, True),
        ([LOST, PASS], 0, Status.PASSED, False),
        ([LOST] * MOST_LOSSES, 0, Status.ERROR, False),
        ([VANISHED, VANISHED], 0, Status.CRASHED, False),
        ([VANISHED, PASS], 0, Status.PASSED, True),
        ([FAIL, ERROR], 1, Status.FAILED, False),
        ([FAIL, *[LOST] * MOST_LOSSES], 1, Status.FAILED, False),
    ],
)
def test_which_attempt_stands(events, retries, status, flaky):
    final, decision, _ = play(*events, retries=retries)
    assert (final, decision.flaky) == (status, flaky)


def test_only_a_case_that_never_failed_alone_is_order_dependent():
    assert play(FAIL, PASS, retries=2)[1].order_dependent
    assert not play(FAIL, FAIL, PASS, retries=2)[1].order_dependent


def test_a_slow_result_is_measured_once_more_elsewhere():
    *_, (first, second) = play(PASS, PASS, looks_slower=True)
    assert (first.purpose, second.purpose, second.avoid) == (Purpose.FIRST, Purpose.CONFIRM, {"a0"})
