"""Which attempts count, and when a row is tried again. A pure function of the row's attempts."""

from dataclasses import dataclass, replace

from farm.cluster.tasks import Attempt, Purpose, Task, Uncertainty
from farm.outcome import BLAMED, Status

MOST_LOSSES = 8
"""A case that takes down its node each time ends as an `error`, and does not sink the sweep."""


@dataclass
class EarlierAttempts:
    """What a row's earlier attempts showed."""

    losses: int = 0
    retries: int = 0
    vanished: bool = False
    failed: bool = False
    failed_alone: bool = False
    confirming: bool = False


@dataclass(frozen=True)
class RetryDecision:
    stands: bool
    again: Task | None = None
    flaky: bool = False
    order_dependent: bool = False


def decide(
    attempt: Attempt, earlier: EarlierAttempts, *, retries: int, looks_slower: bool
) -> RetryDecision:
    """Updates `earlier`."""
    status = attempt.outcome.status
    if attempt.uncertainty is Uncertainty.PROBING:
        return RetryDecision(stands=False)
    if attempt.uncertainty is Uncertainty.LOST:
        earlier.losses += 1
        if earlier.losses < MOST_LOSSES:
            return RetryDecision(
                False, _again(attempt, Purpose.RERUN, earlier, alone=attempt.task.alone)
            )
        return RetryDecision(stands=not (earlier.failed or earlier.confirming))
    if attempt.uncertainty is Uncertainty.UNEXPLAINED and not (earlier.vanished or earlier.failed):
        # The memory monitor or a person may have killed it. Twice, and alone, it is the case.
        earlier.vanished = True
        return RetryDecision(False, _again(attempt, Purpose.RERUN, earlier))
    if status in BLAMED or status is Status.ERROR:
        return _of_failure(attempt, earlier, retries)
    if status is not Status.PASSED:
        return RetryDecision(stands=not (earlier.failed or earlier.confirming))
    decision = RetryDecision(
        True,
        flaky=earlier.failed or earlier.vanished,
        order_dependent=earlier.failed and not earlier.failed_alone,
    )
    if looks_slower and not earlier.confirming:
        earlier.confirming = True
        return replace(
            decision, again=_again(attempt, Purpose.CONFIRM, earlier, alone=attempt.task.alone)
        )
    return decision


def _of_failure(attempt: Attempt, earlier: EarlierAttempts, retries: int) -> RetryDecision:
    blamed = attempt.outcome.status in BLAMED
    stands = blamed or not earlier.failed  # The farm's own error never hides a failure.
    earlier.failed |= blamed
    earlier.failed_alone |= blamed and not attempt.after_others
    if earlier.retries < retries and attempt.outcome.judged_by != "rules":
        earlier.retries += 1
        return RetryDecision(stands, _again(attempt, Purpose.RETRY, earlier))
    return RetryDecision(stands, flaky=earlier.confirming and blamed)


def _again(
    attempt: Attempt, purpose: Purpose, earlier: EarlierAttempts, *, alone: bool = True
) -> Task:
    task = attempt.task
    return replace(
        task,
        attempt=task.attempt + 1,
        purpose=Purpose.CONFIRM if earlier.confirming and purpose is Purpose.RERUN else purpose,
        alone=alone,
        prefer=None,
        avoid=frozenset(filter(None, [attempt.place.device_id])),
    )
