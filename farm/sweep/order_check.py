"""Telling a wrong kernel from the victim of state that an earlier row left in its process.

Starting an executor takes seconds, so failures are not tried one to a process. The failures of a
device run again together in one fresh executor, last first. Each of them then runs without any of
the rows that came before it. Further executors are spent only if that changes an outcome.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import accumulate
from typing import NamedTuple

from farm.cluster.tasks import Attempt, Purpose, RunInOrder, Task
from farm.outcome import BLAMED, Outcome, Status
from farm.sweep.resuming import Row

log = logging.getLogger(__name__)

UNNUMBERED = 0
"""The `attempt` of a task of the check. Only the attempts that are stored get a number."""

# Each limit applies to one group of failures.
ALWAYS_RECHECKED = 8
"""This many of the earliest failures run again, however long they take."""
RECHECK_S = 20
RECHECK_SHARE = 0.1
"""The others get that many seconds, or this share of the sweep's time if that is more."""
MOST_ROUNDS = 4
"""The failures run again at most this often."""
MOST_SEARCHES = 3
"""At most this many culprits are searched for."""
REPLAY_S = 600
"""A search looks this far back from a victim, and a replay goes this far past it."""


class RecheckResult(Enum):
    """What an attempt of the check means for its row. All but NOTED become the row's result."""

    NOTED = auto()
    CULPRIT = auto()
    """The row left state that made other rows fail."""
    VICTIM = auto()
    CHANCE = auto()
    """The row's failure did not come back after the same rows."""
    UNEXPLAINED = auto()
    """The row passed in a fresh executor, and the search for a culprit did not reach an end."""


StoreRecheck = Callable[[Attempt, RecheckResult], Attempt]
"""Stores an attempt, and returns it with its number. Storing that again replaces it."""


class _Ran(NamedTuple):
    task: Task
    seconds: float


class _GroupKey(NamedTuple):
    """What the failures that can share a fresh executor have in common."""

    device_id: str | None
    target: str
    kind: str
    ranks: int


@dataclass(eq=False)
class _Failure:
    """A row that failed after other rows."""

    attempt: Attempt
    history: list[_Ran]
    """Everything that its executor ran. Its own attempt is at `position`."""
    position: int
    passed: Attempt | None = None
    """Its attempt in a fresh executor, if that passed."""
    was_retried: bool = False

    @property
    def task(self) -> Task:
        return self.attempt.task

    @property
    def seconds(self) -> float:
        return self.history[self.position].seconds


class OrderCheck:
    """It watches a sweep's attempts, and examines the failures when all rows have a result."""

    def __init__(self) -> None:
        self._histories: defaultdict[str, list[_Ran]] = defaultdict(list)
        self._failures: dict[Row, _Failure] = {}
        self._device_seconds: defaultdict[str | None, float] = defaultdict(float)

    def observe(self, attempt: Attempt, *, is_expected: bool) -> None:
        """Takes every attempt, in its executor's order. `is_expected` marks a known failure."""
        task, outcome, place = attempt.task, attempt.outcome, attempt.place
        # A case with a provider of its own runs that in another process.
        if not place.executor or task.case.on_host or task.case.provider:
            return
        history = self._histories[place.executor]
        history.append(_Ran(task, outcome.duration_s or 0))
        self._device_seconds[place.device_id] += history[-1].seconds
        if outcome.status not in BLAMED:
            return
        self._failures.pop(_row(task), None)
        if len(history) > 1 and outcome.judged_by != "rules" and not is_expected:
            self._failures[_row(task)] = _Failure(
                _without_dumps(attempt), history, len(history) - 1
            )

    def hold(self, retry: Attempt) -> bool:
        """Takes a retry that passed. Returns True if the check will decide whether it stands."""
        if failure := self._failures.get(_row(retry.task)):
            failure.passed, failure.was_retried = _without_dumps(retry), True
        return failure is not None

    async def examine(self, run: RunInOrder, store: StoreRecheck) -> None:
        groups: defaultdict[_GroupKey, list[_Failure]] = defaultdict(list)
        for failure in self._failures.values():
            task, outcome = failure.task, failure.attempt.outcome
            if failure.passed or (outcome.status is Status.FAILED and not outcome.poisoned):
                device_id = failure.attempt.place.device_id
                key = _GroupKey(device_id, task.target, task.case.kind, task.case.ranks)
                groups[key].append(failure)
        if groups:
            log.info("Checking whether the failures depend on the rows that ran before them")
        examinations = []
        for group, failures in groups.items():
            seconds = max(RECHECK_S, RECHECK_SHARE * self._device_seconds[group.device_id])
            examination = _Examination(group.device_id, run, store)
            examinations.append(examination.of(failures, seconds))
        await asyncio.gather(*examinations)


class _Examination:
    """The examination of one group of failures."""

    def __init__(self, device_id: str | None, run: RunInOrder, store: StoreRecheck) -> None:
        self._device_id = device_id
        self._run_in_order = run
        self._store = store

    async def of(self, failures: Sequence[_Failure], seconds: float) -> None:
        await self._recheck([each for each in failures if not each.passed], seconds)
        unexplained = [each for each in failures if each.passed]
        for _ in range(MOST_SEARCHES):
            if unexplained:
                unexplained = await self._explain_first(unexplained)
        for failure in unexplained:
            self._settle(failure, is_chance=False)

    async def _recheck(self, failures: list[_Failure], seconds: float) -> None:
        """Sets `passed` on the failures that pass in a fresh executor."""
        batch = _affordable(failures, seconds)
        changed: set[_Failure] = set()
        for _ in range(MOST_ROUNDS):
            if not batch:
                return
            attempts = await self._run(each.task for each in reversed(batch))
            for failure, unstored in zip(reversed(batch), attempts, strict=False):
                attempt = self._store(unstored, RecheckResult.NOTED)
                if attempt.outcome.status is Status.PASSED:
                    failure.passed = _without_dumps(attempt)
                elif _symptom(attempt.outcome) != _symptom(failure.attempt.outcome):
                    changed.add(failure)
            ran_alone = batch[-1] if attempts else None
            failures = [each for each in failures if not each.passed and each is not ran_alone]
            if any(each.passed for each in batch):
                batch = failures  # State is at work, so any of them may be its victim.
            else:  # A row that failed in another way may have met other state.
                batch = [each for each in failures if each in changed][:1]

    async def _explain_first(self, failures: list[_Failure]) -> list[_Failure]:
        """Looks for the cause of the first one's failure. Returns those left unexplained."""
        victim = failures[0]
        history, position = victim.history, victim.position
        neighbours = [each for each in failures if each.history is history]
        start = position - _count_within(reversed(history[:position]), REPLAY_S)
        rest = history[position : max(each.position for each in neighbours) + 1]
        end = position + _count_within(rest, REPLAY_S)
        replayed = dict(enumerate(await self._run(ran.task for ran in history[start:end]), start))

        not_repeated = {each for each in neighbours if _passed(replayed.get(each.position))}
        for failure in not_repeated:
            self._settle(failure, is_chance=start == 0)  # Or the cause may lie further back.
        failures = [each for each in failures if each not in not_repeated]
        repeated = [each for each in neighbours if _failed(replayed.get(each.position))]
        if not repeated:
            return failures
        victim = repeated[0]
        others = [each for each in failures if each is not victim]
        earlier = [ran.task for ran in history[start : victim.position]]
        for narrow in (self._single_cause, self._shortest_cause):
            if cleared := await self._confirm(await narrow(earlier, victim.task), victim, others):
                return [each for each in others if each not in cleared]
        victim.was_retried = False  # The failure came back, so a retry does not excuse it.
        self._settle(victim, is_chance=False)
        return others

    async def _single_cause(self, earlier: list[Task], victim: Task) -> list[Task]:
        """Halves the rows down to one, assuming that one row is enough to break the victim."""
        while (middle := len(earlier) // 2) > 0:
            is_late = await self._breaks(earlier[middle:], victim)
            earlier = earlier[middle:] if is_late else earlier[:middle]
        return earlier

    async def _shortest_cause(self, earlier: list[Task], victim: Task) -> list[Task]:
        """Returns the rows up to the one that completes the state, where it takes several."""
        harmless, enough = 0, len(earlier)
        while (middle := (harmless + enough) // 2) > harmless:
            if await self._breaks(earlier[:middle], victim):
                enough = middle
            else:
                harmless = middle
        return earlier[:enough]

    async def _breaks(self, earlier: Sequence[Task], victim: Task) -> bool:
        attempts = await self._run([*earlier, victim])
        return len(attempts) > len(earlier) and _failed(attempts[-1])

    async def _confirm(
        self, cause: Sequence[Task], victim: _Failure, others: Sequence[_Failure]
    ) -> set[_Failure]:
        """Blames the last row of `cause` if the victim fails after it. Returns those it broke."""
        failures = [victim, *(each for each in others if _row(each.task) != _row(cause[-1]))]
        attempts = await self._run([*cause, *(each.task for each in failures)])
        tried = zip(failures, attempts[len(cause) :], strict=False)
        victims = [failure for failure, attempt in tried if _failed(attempt)]
        if victim not in victims:
            return set()
        # The culprit is stored first, so that a sweep which is killed here still has a failure.
        culprit = attempts[len(cause) - 1]
        self._store(_blamed(culprit, len(cause) - 1, victims), RecheckResult.CULPRIT)
        for failure in victims:
            assert failure.passed
            reason = f"it fails only after {_name(culprit.task)}, which left state behind"
            self._store(_with_reason(failure.passed, reason), RecheckResult.VICTIM)
        return {*victims, *(each for each in others if each not in failures)}

    def _settle(self, failure: _Failure, *, is_chance: bool) -> None:
        """Stores the result of a row that passed in a fresh executor, with no culprit found.

        Its wrong answer stands, unless the job asked for retries.
        """
        assert failure.passed
        result = failure.passed
        if not failure.was_retried:
            finding = "also after the same rows" if is_chance else "but no cause was found"
            reason = f"{failure.attempt.outcome.reason}; it passed in a fresh process, {finding}"
            result = _with_reason(failure.attempt, reason)
        self._store(result, RecheckResult.CHANCE if is_chance else RecheckResult.UNEXPLAINED)

    async def _run(self, tasks: Iterable[Task]) -> list[Attempt]:
        return await self._run_in_order(
            [
                Task(
                    task.case,
                    task.target,
                    task.estimate_s,
                    UNNUMBERED,
                    Purpose.RECHECK,
                    prefer=self._device_id,
                )
                for task in tasks
            ]
        )


def _affordable(failures: Sequence[_Failure], seconds: float) -> list[_Failure]:
    """Returns the earliest failures and the cheapest of the others, in their own order."""
    others = sorted(failures[ALWAYS_RECHECKED:], key=lambda failure: failure.seconds)
    totals = accumulate(failure.seconds for failure in others)
    too_slow = {failure for failure, total in zip(others, totals, strict=True) if total > seconds}
    return [failure for failure in failures if failure not in too_slow]


def _count_within(history: Iterable[_Ran], seconds: float) -> int:
    """Counts the leading rows that start within `seconds`, when they run one after another."""
    return sum(start <= seconds for start in [0, *accumulate(ran.seconds for ran in history)][:-1])


def _blamed(culprit: Attempt, rows_before: int, victims: Sequence[_Failure]) -> Attempt:
    more = f" and {len(victims) - 1} more" if len(victims) > 1 else ""
    together = f", together with the {rows_before} rows before it" if rows_before else ""
    reason = (
        f"it left state behind in its process{together}: {_name(victims[0].task)}{more} "
        "passed without it and failed after it"
    )
    if culprit.outcome.status in BLAMED:
        return _with_reason(culprit, f"{culprit.outcome.reason}; {reason}")
    outcome = Outcome(Status.FAILED, reason, "provider", duration_s=culprit.outcome.duration_s)
    return replace(culprit, outcome=outcome)


def _with_reason(attempt: Attempt, reason: str) -> Attempt:
    return replace(attempt, outcome=replace(attempt.outcome, reason=reason))


def _without_dumps(attempt: Attempt) -> Attempt:
    """Drops the dumps, which are too large to hold for thousands of rows."""
    return replace(attempt, outcome=replace(attempt.outcome, artifacts={}))


def _symptom(outcome: Outcome) -> tuple[Status, str | None]:
    return outcome.status, outcome.accuracy.output_hash if outcome.accuracy else None


def _passed(attempt: Attempt | None) -> bool:
    return attempt is not None and attempt.outcome.status is Status.PASSED


def _failed(attempt: Attempt | None) -> bool:
    return attempt is not None and attempt.outcome.status in BLAMED


def _row(task: Task) -> Row:
    return task.case.row_id, task.target


def _name(task: Task) -> str:
    return f"{task.case.name} ({task.case.row_id})"
