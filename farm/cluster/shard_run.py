"""Running one assignment: a shard on its device, or on a gang of them."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from itertools import groupby

from farm.cluster.calls import Died, Lost, cancel_all, from_executor, gather_all
from farm.cluster.executor import CaseBatch
from farm.cluster.lease import DeviceLease
from farm.cluster.perf_shards import measure_peaks, one_profiler_session
from farm.cluster.remote import Bounds, Deliver, RemoteExecutor
from farm.cluster.setup import SweepSetup
from farm.cluster.sharding import FUNC_SHARD_S, Shard
from farm.cluster.tasks import Attempt, Task, Uncertainty
from farm.devices.base import DEVICES
from farm.outcome import Outcome, Status, is_intended_skip

_JOIN_S = 120
_PEER_GRACE_S = 3
"""Once a rank has not passed, the others count as stuck after this many seconds."""


class ShardRun:
    """Every task of the shard ends up either reported or in `leftover`, whatever is raised."""

    def __init__(
        self,
        shard: Shard,
        leases: Sequence[DeviceLease],
        setup: SweepSetup,
        report: Callable[[Attempt], None],
    ) -> None:
        self._need = shard.need
        self._leases = leases
        # Ascend's runtime takes visible ids only in ascending order.
        self._ranks = sorted(leases[: shard.need.ranks], key=lambda lease: lease.holding.card or 0)
        self._report = self._report_finished = report
        self._setup = setup
        self._tasks = deque(shard.tasks)
        self._unprobed: list[Attempt] = []
        """The attempts that broke their executors, until a fresh one has probed the device."""
        self._started = False
        self._slowdown = 1.0
        self._in_order = shard.in_order
        self._own_executor = (
            shard.in_order
            or shard.need.perf
            or shard.need.ranks > 1
            or shard.tasks[0].case.isolated
        )
        self._bounds = Bounds(
            setup.settings.timeout,
            setup.memory_limit_gb * 2**30 if setup.memory_limit_gb else math.inf,
            math.inf if self._own_executor else 2 * FUNC_SHARD_S,
        )

    def leftover(self) -> list[Task]:
        """Returns the tasks that did not run, with estimates corrected by those that did."""
        return [replace(task, estimate_s=task.estimate_s * self._slowdown) for task in self._tasks]

    async def run(self, *, want_spare: bool) -> None:
        for lease in self._ranks if self._own_executor or self._need.alone else ():
            await lease.retire_extras()
        if len(self._ranks) > 1:
            await self._run_gang()
        else:
            await self._run_single(want_spare)
        if self._unprobed or self._own_executor:
            for lease in self._ranks:
                await lease.retire_extras()
                await lease.retire()
        if self._unprobed:
            # Only a fresh process can tell a case that broke its executor from a broken device.
            for lease in self._ranks:
                lease.replacements += 1
                await lease.ready(self._need.target)
        while self._unprobed:
            self._report(self._unprobed.pop(0))

    def abandon(self, why: str, *, hardware_fault: bool) -> None:
        """Call this after `run` has raised. No unfinished attempt is then its case's fault."""
        for attempt in self._unprobed:
            reason = f"{why} ({attempt.outcome.reason})"
            outcome = replace(attempt.outcome, status=Status.ERROR, reason=reason)
            self._report(replace(attempt, outcome=outcome, uncertainty=Uncertainty.LOST))
        if not self._unprobed and self._tasks and (self._started or not hardware_fault):
            place = self._ranks[0].place(self._need.target)
            self._report(
                Attempt(self._tasks.popleft(), place, Outcome(Status.ERROR, why), Uncertainty.LOST)
            )

    async def _run_single(self, want_spare: bool) -> None:
        lease, need = self._ranks[0], self._need
        executor = await lease.ready(need.target, fresh=need.alone or need.perf)
        if need.perf:
            for neighbour in self._leases:
                await neighbour.quiet()
            executor = await self._after_peaks(executor)
        if want_spare or (lease.replacements and not self._in_order):
            lease.warm_spare(while_timing=need.perf)
        tasks = list(self._tasks)
        start = time.monotonic()
        async with self._profiler_session(executor) as self._report_finished:
            for _, of_one_target in groupby(tasks, lambda task: task.target):
                if not self._unprobed:
                    await self._run_on(lease, executor, list(of_one_target), self._finish)
        estimated = sum(task.estimate_s for task in tasks[: len(tasks) - len(self._tasks)])
        if not self._unprobed:
            self._slowdown = max(1, (time.monotonic() - start) / max(estimated, 1e-6))

    async def _after_peaks(self, executor: RemoteExecutor) -> RemoteExecutor:
        if await measure_peaks(executor, self._setup.peaks):
            return executor
        await self._ranks[0].retire()
        return await self._ranks[0].ready(self._need.target)

    def _profiler_session(
        self, executor: RemoteExecutor
    ) -> AbstractAsyncContextManager[Callable[[Attempt], None]]:
        profiled = self._need.perf and self._setup.settings.timing.method != "clock"
        if profiled and not self._in_order and DEVICES[self._ranks[0].slot.kind].has_slow_profiler:
            return one_profiler_session(executor, self._report)
        return nullcontext(self._report)

    async def _run_gang(self) -> None:
        target = self._need.target
        executors = await gather_all(
            [lease.ready(target, gang=self._ranks) for lease in self._ranks]
        )
        if self._need.perf and not await measure_peaks(executors[0], self._setup.peaks):
            raise Lost("its executor failed to measure the chip's peaks")
        meeting_point = self._ranks[0].holding.folder / f"gang-{executors[0].name}"
        leader = executors[0].identity
        joins = [
            from_executor(executor.actor.join.remote(rank, len(executors), meeting_point, leader))
            for rank, executor in enumerate(executors)
        ]
        try:
            await asyncio.wait_for(gather_all(joins), _JOIN_S)
        except (Died, asyncio.TimeoutError) as error:
            raise Lost("the ranks could not form their process group") from error
        while self._tasks and not self._unprobed:
            self._finish(*await self._run_ranks(executors, self._tasks[0]))

    async def _run_ranks(
        self, executors: Sequence[RemoteExecutor], task: Task
    ) -> tuple[Outcome, Uncertainty | None]:
        results: dict[int, tuple[Outcome, Uncertainty | None]] = {}

        async def run(rank: int) -> None:
            await self._run_on(
                self._ranks[rank],
                executors[rank],
                [task],
                lambda *result: results.update({rank: result}),
            )

        running = {asyncio.ensure_future(run(rank)) for rank in range(len(executors))}
        try:
            while running:
                one_failed = any(
                    outcome.status is not Status.PASSED for outcome, _ in results.values()
                )
                done, running = await asyncio.wait(
                    running,
                    timeout=_PEER_GRACE_S if one_failed else None,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                if not done:
                    break
                await asyncio.gather(*done)
        finally:
            await cancel_all(running)
        return _merged(results, len(executors))

    async def _run_on(
        self, lease: DeviceLease, executor: RemoteExecutor, tasks: Sequence[Task], deliver: Deliver
    ) -> None:
        cases = [task.case for task in tasks]
        paths = await lease.provide(file for case in cases for file in case.files)
        self._started = True
        verdicts = {
            task.case.row_id: task.earlier_verdict
            for task in tasks
            if task.earlier_verdict is not None
        }
        await executor.run(
            CaseBatch(cases, tasks[0].target, paths, verdicts), self._bounds, deliver
        )

    def _finish(self, outcome: Outcome, uncertainty: Uncertainty | None) -> None:
        for member in self._ranks:
            member.busy_s += outcome.duration_s or 0
        self._conclude(self._ranks[0], self._tasks.popleft(), outcome, uncertainty)

    def _conclude(
        self, lease: DeviceLease, task: Task, outcome: Outcome, uncertainty: Uncertainty | None
    ) -> None:
        for member in self._ranks:
            member.kernel_s += outcome.device_s or 0
        if lease.is_shared and _lacked_memory(outcome):
            uncertainty = uncertainty or Uncertainty.CROWDED
        after_others = bool(lease.executor and lease.executor.cases_run > (len(self._ranks) > 1))
        attempt = Attempt(task, lease.place(task.target), outcome, uncertainty, after_others)
        if outcome.poisoned:
            self._unprobed.append(attempt)
            attempt = replace(attempt, uncertainty=Uncertainty.PROBING)
        self._report_finished(attempt)


def _lacked_memory(outcome: Outcome) -> bool:
    is_refused = outcome.status is Status.SKIPPED and not is_intended_skip(outcome.reason)
    return is_refused or outcome.status is Status.OOM


def _merged(
    results: dict[int, tuple[Outcome, Uncertainty | None]], ranks: int
) -> tuple[Outcome, Uncertainty | None]:
    """Returns the worst rank's outcome, with the slowest rank's timing."""

    def severity(rank: int) -> tuple[bool, int, float]:
        outcome = results[rank][0]
        ratio = outcome.accuracy.error_ratio if outcome.accuracy else 0
        return outcome.status is not Status.PASSED, list(Status).index(outcome.status), ratio

    worst = max(sorted(results), key=severity)
    outcome, uncertainty = results[worst]
    outcomes = [each for each, _ in results.values()]
    if outcome.status is Status.PASSED:
        timings = [each.timing for each in outcomes if each.timing]
        outcome = replace(outcome, timing=max(timings, key=lambda t: t.latency_us, default=None))
    elif any(each.reason != outcome.reason for each in outcomes) or len(results) < ranks:
        outcome = replace(outcome, reason=f"rank {worst}: {outcome.reason}")
    # A rank that raised may have left a collective half done.
    raised = any(
        each.status in (Status.FAILED, Status.ERROR) and not each.actual_error for each in outcomes
    )
    out_of_step = raised or len(results) < ranks or any(each.poisoned for each in outcomes)
    return replace(outcome, poisoned=out_of_step), uncertainty
