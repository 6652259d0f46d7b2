"""Decides which attempts count, and when a row is tried again.

It is a pure function of the row's attempts.
"""

from dataclasses import dataclass, replace

from farm.cluster.tasks import Attempt, Purpose, Task, Uncertainty
from farm.outcome import BLAMED, Status

MOST_LOSSES = 8
"""A case that takes down its node each time ends as an `error`, and does not stop the sweep."""


@dataclass(frozen=True)
class RowAttempts:
    """What a row's attempts have shown so far."""

    losses: int = 0
    retries: int = 0
    vanished: bool = False
    """An executor disappeared while it ran the row."""
    failed: bool = False
    failed_alone: bool = False
    confirming: bool = False
    """The row looked slower than its history, and is being measured again."""


@dataclass(frozen=True)
class RetryDecision:
    so_far: RowAttempts
    """Includes the attempt that was decided on. The row's next decision starts from it."""
    stands: bool
    """The attempt is the row's result, unless a later attempt stands too."""
    again: Task | None = None
    flaky: bool = False
    order_dependent: bool = False


def decide(
    attempt: Attempt, earlier: RowAttempts, *, retries: int, looks_slower: bool
) -> RetryDecision:
    status = attempt.outcome.status
    has_verdict = earlier.failed or earlier.confirming
    if attempt.uncertainty is Uncertainty.PROBING:
        return RetryDecision(earlier, stands=False)
    if attempt.uncertainty is Uncertainty.LOST:
        so_far = replace(earlier, losses=earlier.losses + 1)
        if so_far.losses >= MOST_LOSSES:
            return RetryDecision(so_far, stands=not has_verdict)
        again = _next_task(attempt, _rerun_purpose(earlier), alone=attempt.task.alone)
        return RetryDecision(so_far, stands=False, again=again)
    if attempt.uncertainty is Uncertainty.CROWDED:
        again = _next_task(attempt, _rerun_purpose(earlier), alone=True)
        return RetryDecision(earlier, stands=False, again=again)
    if attempt.uncertainty is Uncertainty.UNEXPLAINED and not (earlier.vanished or earlier.failed):
        # The memory monitor or a person may have killed the executor. The case is blamed only if
        # the same happens when it runs alone.
        again = _next_task(attempt, _rerun_purpose(earlier), alone=True)
        return RetryDecision(replace(earlier, vanished=True), stands=False, again=again)
    if status in BLAMED or status is Status.ERROR:
        return _after_failure(attempt, earlier, retries)
    if status is Status.PASSED:
        return _after_pass(attempt, earlier, looks_slower)
    return RetryDecision(earlier, stands=not has_verdict)


def _after_failure(attempt: Attempt, earlier: RowAttempts, retries: int) -> RetryDecision:
    blamed = attempt.outcome.status in BLAMED
    stands = blamed or not earlier.failed  # The farm's own error never hides a failure.
    so_far = replace(
        earlier,
        failed=earlier.failed or blamed,
        failed_alone=earlier.failed_alone or (blamed and not attempt.after_others),
    )
    if earlier.retries < retries and attempt.outcome.judged_by != "rules":
        again = _next_task(attempt, Purpose.RETRY, alone=True)
        return RetryDecision(replace(so_far, retries=earlier.retries + 1), stands, again)
    return RetryDecision(so_far, stands, flaky=earlier.confirming and blamed)


def _after_pass(attempt: Attempt, earlier: RowAttempts, looks_slower: bool) -> RetryDecision:
    confirm = looks_slower and not earlier.confirming
    return RetryDecision(
        replace(earlier, confirming=True) if confirm else earlier,
        stands=True,
        again=_next_task(attempt, Purpose.CONFIRM, alone=attempt.task.alone) if confirm else None,
        flaky=earlier.failed or earlier.vanished,
        order_dependent=earlier.failed and not earlier.failed_alone,
    )


def _rerun_purpose(earlier: RowAttempts) -> Purpose:
    return Purpose.CONFIRM if earlier.confirming else Purpose.RERUN


def _next_task(attempt: Attempt, purpose: Purpose, *, alone: bool) -> Task:
    return replace(
        attempt.task,
        attempt=attempt.task.attempt + 1,
        purpose=purpose,
        alone=alone,
        prefer=None,
        avoid=frozenset(filter(None, [attempt.place.device_id])),
    )
