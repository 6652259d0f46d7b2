"""Storing each attempt, and submitting whatever must run next."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from farm.cases.model import Case
from farm.cluster.tasks import Attempt, Purpose, RunInOrder, Task, Uncertainty
from farm.formats.base import Review
from farm.outcome import BLAMED, Outcome, Place, Status
from farm.socs import Soc
from farm.store.peaks import StoredPeaks
from farm.store.schema import Record, case_columns, to_record
from farm.store.writer import RunWriter
from farm.sweep.order_check import UNNUMBERED, OrderCheck, RecheckResult
from farm.sweep.owners import Owners
from farm.sweep.plan import Planner
from farm.sweep.resuming import Done, Row
from farm.sweep.retry_policy import RowAttempts, decide

_NO_ATTEMPTS = RowAttempts()


class Recorder:
    def __init__(
        self,
        writer: RunWriter,
        planner: Planner,
        reviews: Mapping[str, Review],
        done: Done,
        submit: Callable[[list[Task]], None],
        peaks: StoredPeaks,
        owners: Owners,
    ) -> None:
        self.counts: Counter[Status] = Counter()
        """Counts the rows that need no further attempt, by status."""
        self._writer = writer
        self._job = planner.job
        self._planner = planner
        self._reviews = reviews
        self._done = done
        self._peaks = peaks
        self._submit = submit
        self._owners = owners
        self._earlier: dict[Row, RowAttempts] = {}
        self._last_attempts: dict[Row, int] = {}
        self._artifacts: dict[tuple[Row, int], list[str]] = {}
        """The saved files of each attempt that has any, in case it is stored again."""
        self._order_check = OrderCheck()
        self._followed_up: set[Row] = set()
        self._artifact_room = self._job.dump.budget_mb * 2**20 - writer.artifact_bytes()

    def enter(self, case: Case, target: Soc, near: str | None = None) -> None:
        """Submits a row, unless it has its result or is not to run."""
        self._writer.run.planned += 1
        row = (case.row_id, target)
        attempt = self._done.attempts.get(row, 0) + 1
        timed = self._done.timed_once.get(row)
        if timed and self._job.confirm and self._planner.expectations.looks_slower(timed):
            # The earlier driver stopped before it could measure this row again.
            self._earlier[row] = RowAttempts(confirming=True)
            task, card = self._planner.task(case, target, attempt), timed["device_id"]
            self._submit(
                [replace(task, purpose=Purpose.CONFIRM, prefer=None, avoid=frozenset([card]))]
            )
        elif status := self._done.results.get(row):
            self.counts[status] += 1
        elif outcome := self._planner.settled(case, target):
            place = self._planner.nowhere(case, target)
            self._writer.add(self._record(case, target, place, outcome) | {"attempt": attempt})
            self.counts[outcome.status] += 1
        else:
            self._submit([self._planner.task(case, target, attempt, near)])

    def follow_up(self, case: Case, target: Soc, near: str | None = None) -> None:
        if (case.row_id, target) not in self._followed_up:
            self._followed_up.add((case.row_id, target))
            self.enter(case, target, near)

    def report(self, attempt: Attempt) -> None:
        task, outcome = attempt.task, self._reviewed(attempt)
        record = self._record(task.case, task.target, attempt.place, outcome)
        slower = bool(outcome.timing) and self._planner.expectations.looks_slower(record)
        row = (record["row_id"], task.target)
        decision = decide(
            replace(attempt, outcome=outcome),
            self._earlier.pop(row, _NO_ATTEMPTS),
            retries=self._job.retries,
            looks_slower=slower and self._job.confirm,
        )
        is_probing = attempt.uncertainty is Uncertainty.PROBING
        if not is_probing:
            self._order_check.observe(attempt, is_expected="known_failure" in record)
            self._keep_files(task, outcome, record)
        is_held = decision.order_dependent and self._order_check.hold(attempt)
        record.update(
            attempt=task.attempt,
            purpose=task.purpose.value,
            stands=decision.stands and not is_held,
            flaky=decision.flaky,
            order_dependent=decision.order_dependent,
        )
        if outcome.follow_ups:
            record["follow_ups"] = json.dumps(list(map(case_columns, outcome.follow_ups)))
        self._writer.add(record)
        self._last_attempts[row] = task.attempt

        if decision.again:
            self._submit([decision.again])
        if decision.again or is_probing:
            self._earlier[row] = decision.so_far
            return
        self.counts[outcome.status] += 1
        for follow_up in outcome.follow_ups:
            self.follow_up(follow_up, task.target, attempt.place.device_id)

    async def check_order(self, run: RunInOrder) -> None:
        """Finds the failures that earlier rows caused. Call it when every row has a result."""
        await self._order_check.examine(run, self._store_recheck)

    def _store_recheck(self, attempt: Attempt, recheck: RecheckResult) -> Attempt:
        task, outcome = attempt.task, self._reviewed(attempt)
        row = (task.case.row_id, task.target)
        if task.attempt == UNNUMBERED:
            self._last_attempts[row] += 1
            task = replace(task, attempt=self._last_attempts[row])
        record = self._record(task.case, task.target, attempt.place, outcome)
        record.update(
            attempt=task.attempt,
            purpose=task.purpose.value,
            stands=recheck is not RecheckResult.NOTED,
            flaky=recheck in (RecheckResult.CHANCE, RecheckResult.UNEXPLAINED),
            order_dependent=recheck in (RecheckResult.VICTIM, RecheckResult.UNEXPLAINED),
        )
        if recheck is RecheckResult.CULPRIT:  # A known failure does not excuse harm to other rows.
            record.pop("known_failure", None)
        if outcome.status is Status.PASSED or recheck is RecheckResult.CULPRIT:
            self._keep_files(task, outcome, record)
        record["artifacts"] = self._artifacts.get((row, task.attempt))
        self._writer.add(record)
        return replace(attempt, task=task)

    def _reviewed(self, attempt: Attempt) -> Outcome:
        case = attempt.task.case
        review = self._reviews.get(case.format)
        return review(case, attempt.outcome) if review else attempt.outcome

    def _record(self, case: Case, target: Soc, place: Place, outcome: Outcome) -> Record:
        record = to_record(self._writer.run, case, place, outcome)
        record |= self._peaks.roofline(place.soc, place.chip, outcome)
        record["owners"] = self._owners.of(case) or None
        for entry in self._job.known_failures:
            if not entry.expired and entry.covers(case, target):
                record["known_failure"] = entry.reason
        return record

    def _keep_files(self, task: Task, outcome: Outcome, record: Record) -> None:
        """Saves what `replay` needs of a failure, and the artifacts that the budget allows."""
        for file in task.case.files if outcome.status in BLAMED else ():
            with suppress(FileNotFoundError):
                self._writer.save_blob(file)
        outcome = outcome.without_secrets()
        artifacts = dict(outcome.artifacts)
        if self._job.single_log:
            text = f"{outcome.status} {outcome.reason or ''}\n{outcome.log or ''}"
            artifacts.setdefault("case.log", text.encode(errors="replace"))
        left_out = []
        for name, data in artifacts.items():
            if len(data) > self._artifact_room:
                left_out.append(name)
                continue
            self._artifact_room -= len(data)
            group = f"{task.case.name}-{task.case.row_id}-{task.target}-{task.attempt}"
            record.setdefault("artifacts", []).append(self._writer.save_artifact(group, name, data))
        if saved := record.get("artifacts"):
            self._artifacts[(task.case.row_id, task.target), task.attempt] = saved
        if left_out:
            left_out += outcome.details.get("dumps_over_budget", [])
            details = outcome.details | {"dumps_over_budget": left_out}
            record["details"] = json.dumps(details, default=str)
