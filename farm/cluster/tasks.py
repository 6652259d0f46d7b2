"""Units of work, and what comes back from them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from farm.cases.model import Case
from farm.enums import StrEnum
from farm.outcome import Outcome, Place
from farm.socs import Soc


class Purpose(StrEnum):
    FIRST = "first"
    RERUN = "rerun"
    """The attempt before this one does not count."""
    RETRY = "retry"
    CONFIRM = "confirm"
    """The row looked slower than its history."""
    RECHECK = "recheck"
    """The row ran in another order, to find out whether a failure depends on earlier rows."""


@dataclass(frozen=True, slots=True)
class Task:
    """One attempt that is yet to be made."""

    case: Case
    target: Soc
    estimate_s: float
    attempt: int = 1
    purpose: Purpose = Purpose.FIRST
    alone: bool = False
    """It must be the first thing that its executor runs."""
    prefer: str | None = None
    """The task takes this device if it is free."""
    avoid: frozenset[str] = frozenset()
    """The task takes one of these devices only if there is no other."""
    earlier_verdict: str | None = None
    """The verdict that it may reuse. If the text is empty, it only leaves one for later runs."""


class Uncertainty(StrEnum):
    """Why an outcome is not yet the case's own."""

    PROBING = "probing"
    """The device is being checked. The attempt will be reported again."""
    LOST = "lost"
    """The node or the device was at fault."""
    UNEXPLAINED = "unexplained"
    """Its executor vanished or outgrew its memory, and another case may have been the cause."""
    CROWDED = "crowded"
    """It lacked memory while another executor used the same card."""


@dataclass(frozen=True, slots=True)
class Attempt:
    task: Task
    place: Place
    outcome: Outcome
    uncertainty: Uncertainty | None = None
    after_others: bool = False
    """Its executor had run other cases."""


RunInOrder = Callable[[Sequence[Task]], Awaitable[list[Attempt]]]
"""Runs tasks in one fresh executor. It returns fewer attempts than tasks if the executor ends."""
