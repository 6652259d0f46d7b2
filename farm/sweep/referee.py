"""Which attempts count, and when a row is tried again. A pure function of the row's attempts."""

from dataclasses import dataclass, replace

from farm.cluster.tasks import Attempt, Doubt, Purpose, Task
from farm.outcome import BLAMED, Status

MOST_LOSSES = 8
"""A case that takes down its node each time ends as an `error`, and does not sink the sweep."""


@dataclass
class Past:
    """What a row's earlier attempts showed."""

    losses: int = 0
    retries: int = 0
    vanished: bool = False
    failed: bool = False
    failed_alone: bool = False
    confirming: bool = False


@dataclass(frozen=True)
class Ruling:
    stands: bool
    again: Task | None = None
    flaky: bool = False
    order_dependent: bool = False


def rule(attempt: Attempt, past: Past, *, retries: int, looks_slower: bool) -> Ruling:
    """Updates `past`."""
    status = attempt.outcome.status
    if attempt.doubt is Doubt.PROBING:
        return Ruling(stands=False)
    if attempt.doubt is Doubt.LOST:
        past.losses += 1
        if past.losses < MOST_LOSSES:
            return Ruling(False, _again(attempt, Purpose.RERUN, past, alone=attempt.task.alone))
        return Ruling(stands=not (past.failed or past.confirming))
    if attempt.doubt is Doubt.UNEXPLAINED and not (past.vanished or past.failed):
        # The memory monitor or a person may have killed it. Twice, and alone, it is the case.
        past.vanished = True
        return Ruling(False, _again(attempt, Purpose.RERUN, past))
    if status in BLAMED or status is Status.ERROR:
        return _of_failure(attempt, past, retries)
    if status is not Status.PASSED:
        return Ruling(stands=not (past.failed or past.confirming))
    ruling = Ruling(
        True,
        flaky=past.failed or past.vanished,
        order_dependent=past.failed and not past.failed_alone,
    )
    if looks_slower and not past.confirming:
        past.confirming = True
        return replace(
            ruling, again=_again(attempt, Purpose.CONFIRM, past, alone=attempt.task.alone)
        )
    return ruling


def _of_failure(attempt: Attempt, past: Past, retries: int) -> Ruling:
    blamed = attempt.outcome.status in BLAMED
    stands = blamed or not past.failed  # The farm's own error never hides a failure.
    past.failed |= blamed
    past.failed_alone |= blamed and not attempt.after_others
    if past.retries < retries and attempt.outcome.judged_by != "rules":
        past.retries += 1
        return Ruling(stands, _again(attempt, Purpose.RETRY, past))
    return Ruling(stands, flaky=past.confirming and blamed)


def _again(attempt: Attempt, purpose: Purpose, past: Past, *, alone: bool = True) -> Task:
    task = attempt.task
    return replace(
        task,
        attempt=task.attempt + 1,
        purpose=Purpose.CONFIRM if past.confirming and purpose is Purpose.RERUN else purpose,
        alone=alone,
        prefer=None,
        avoid=frozenset(filter(None, [attempt.place.device_id])),
    )
