"""Weighing the verdicts of a case's executions, whatever its format."""

from dataclasses import replace

from farm.outcome import Outcome, Status


def spoilt(outcome: Outcome, offence: str) -> Outcome:
    """A failure, however close the outputs came."""
    accuracy = outcome.accuracy
    return replace(
        outcome,
        status=Status.FAILED,
        reason="; ".join(filter(None, [offence, outcome.reason])),
        accuracy=accuracy and replace(accuracy, error_ratio=max(2, accuracy.error_ratio)),
    )


def badness(outcome: Outcome) -> tuple[bool, float]:
    """The key by which the worst of several executions is chosen."""
    return outcome.status is Status.FAILED, outcome.accuracy.error_ratio if outcome.accuracy else 0
