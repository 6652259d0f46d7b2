"""The loop that hands shards to devices until none is left, or none can be."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress

from farm.cluster.builds import Builds
from farm.cluster.calls import HolderLost, Lost, cancel_all
from farm.cluster.lease import DeviceFailed, DeviceLease
from farm.cluster.overlapped_run import OverlappedRun
from farm.cluster.pool import LeaseState, Pool
from farm.cluster.scheduler import HOST, Assignment, Scheduler
from farm.cluster.setup import SweepSetup
from farm.cluster.shard_run import ShardRun
from farm.cluster.sharding import Shard
from farm.cluster.tasks import Attempt, RunInOrder, Task, Uncertainty
from farm.errors import FarmError

log = logging.getLogger(__name__)

_REFRESH_S = 1
_STRAGGLERS_S = 30
"""How long the first device that is ready waits for those that are still opening."""

ReportAttempt = Callable[[Attempt], None]


class Dispatcher:
    def __init__(self, setup: SweepSetup, builds: dict[str, dict[str, str]]) -> None:
        """`builds` receives each node's versions as its executors start."""
        self._setup = setup
        overlap = setup.kind != HOST and setup.executors_per_card != 1
        self._scheduler = Scheduler(setup.kind, overlap=overlap)
        self._changed = asyncio.Event()
        admitted = Builds(setup.kind, builds, allow_mixed=setup.allow_mixed_builds)
        self.pool = Pool(setup, admitted, self._scheduler, self._changed.set)
        self._shard_runs: set[asyncio.Task[None]] = set()
        self._submitted: list[Task] = []
        self._answers: dict[int, asyncio.Future[list[Attempt]]] = {}
        """Where the attempts of each ordered shard go, by the shard's `id`."""
        self._refresh: asyncio.Task[None] | None = None
        self._refreshed_at = 0.0
        self._known_as_of = 0.0
        """When the last refresh that has ended began."""
        self._refusals_logged = 0

    async def open(self, kinds: Iterable[str]) -> None:
        """Waits for the first executors. Raises FarmError if the sweep's setup is at fault."""
        self.pool.kinds.update(kinds)
        await self.pool.refresh()
        since = waiting_since = time.monotonic()
        while True:
            if self.pool.refusals:
                raise next(iter(self.pool.refusals.values()))
            serving, now = self.pool.count(LeaseState.SERVING), time.monotonic()
            # Only an executor of the kind under test can tell the provider.
            kinds = (
                self.pool.kinds if not serving else set() if self.provider else {self._setup.kind}
            )
            is_queued = self.pool.awaits(*kinds)
            since = since if serving and not is_queued else now
            unsettled = (
                is_queued
                or self.pool.count(LeaseState.OPENING)
                or (self.pool.count(LeaseState.REQUESTED) and now - since < 2)
            )
            if not unsettled and not serving and self.pool.unavailable:
                raise next(iter(self.pool.unavailable.values()))
            if not unsettled or now - since > _STRAGGLERS_S:
                return
            if now - waiting_since > 20 and is_queued and not self.pool.count(LeaseState.OPENING):
                holders = ", ".join(self.pool.sharing.waiting_for) or "another job on the cluster"
                log.info("Waiting for devices that are held by %s", holders)
                waiting_since = float("inf")
            await self._next_change()

    @property
    def provider(self) -> str | None:
        """The provider that the executors test, once one of them has started."""
        leases = (each for each in self.pool.leases.values() if each.slot.kind == self._setup.kind)
        return next((lease.identity.provider for lease in leases if lease.identity), None)

    def submit(self, tasks: Iterable[Task]) -> None:
        self._submitted.extend(tasks)
        self._changed.set()

    async def run(
        self, report: ReportAttempt, afterwards: Callable[[RunInOrder], Awaitable[None]]
    ) -> str | None:
        """Returns None when every task has been reported, and else why the rest cannot be.

        `afterwards` is awaited when no task is left, and may run further tasks in an order.
        """
        if reason := await self._dispatch(report, lambda: True):
            return reason
        epilogue = asyncio.ensure_future(afterwards(self._run_in_order))
        epilogue.add_done_callback(lambda _: self._changed.set())
        try:
            return await self._dispatch(report, epilogue.done) or epilogue.result()
        finally:
            await cancel_all([epilogue])

    async def _run_in_order(self, tasks: Sequence[Task]) -> list[Attempt]:
        shard = Shard.ordered(tasks)
        answer = self._answers[id(shard)] = asyncio.get_running_loop().create_future()
        self._scheduler.submit_shard(shard)
        self._changed.set()
        attempts: list[Attempt] = await answer
        return attempts

    async def _dispatch(self, report: ReportAttempt, may_end: Callable[[], bool]) -> str | None:
        stalled_since = time.monotonic()
        while True:
            self._start_shard_runs(report)
            waiting = self._scheduler.waiting()
            if not self._shard_runs and not waiting and may_end():
                return None
            if (
                self._shard_runs
                or not waiting
                or self.pool.count(LeaseState.OPENING)
                or self.pool.awaits(*self.pool.kinds)
            ):
                stalled_since = time.monotonic()
            elif self._known_as_of - stalled_since > _REFRESH_S + self._setup.node_wait_s:
                needs = {
                    f"node with {need.ranks} devices" if need.ranks > 1 else "device": need.target
                    for need in waiting
                }
                return "; ".join(
                    f"there is no {what} left for {target}" for what, target in needs.items()
                )
            await self._next_change()

    async def rest(self) -> None:
        """Call this now and then between calls of `run`, so that other sweeps get their share."""
        if time.monotonic() - self._refreshed_at > _REFRESH_S:
            if self._refresh:
                refresh, self._refresh = self._refresh, None
                await refresh
            await self.pool.rest()
            self._refreshed_at = time.monotonic()

    async def halt(self) -> None:
        """Stops what is running. What it has finished is still reported."""
        await cancel_all([*self._shard_runs, *filter(None, [self._refresh])])

    async def close(self) -> None:
        await self.halt()
        await self.pool.close()

    async def _next_change(self) -> None:
        if self._refresh and self._refresh.done():
            refresh, self._refresh = self._refresh, None
            refresh.result()
            self._known_as_of = self._refreshed_at
        if not self._refresh and time.monotonic() - self._refreshed_at > _REFRESH_S:
            self._refresh, self._refreshed_at = (
                asyncio.ensure_future(self.pool.refresh()),
                time.monotonic(),
            )
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._changed.wait(), _REFRESH_S / 2)
        self._changed.clear()

    def _start_shard_runs(self, report: ReportAttempt) -> None:
        for shard_run in [shard_run for shard_run in self._shard_runs if shard_run.done()]:
            self._shard_runs.remove(shard_run)
            shard_run.result()
        for refusal in list(self.pool.refusals.values())[self._refusals_logged :]:
            log.warning("left out of the sweep: %s", refusal)
            self._refusals_logged += 1
        if self._submitted:
            tasks, self._submitted = self._submitted, []
            self._scheduler.submit(tasks)
            self.pool.kinds.update(map(self._scheduler.kind_for, self._scheduler.waiting()))
        self.pool.expects_work = False
        self.pool.give_back()
        for assignment in self._scheduler.assign():
            shard_run = asyncio.ensure_future(self._work(assignment, report))
            shard_run.add_done_callback(lambda _: self._changed.set())
            self._shard_runs.add(shard_run)

    async def _work(self, assignment: Assignment, report: ReportAttempt) -> None:
        if not assignment.shard.in_order:
            return self.submit(await self._run_shard(assignment, report))
        attempts: list[Attempt] = []
        await self._run_shard(assignment, attempts.append)
        answer = self._answers.pop(id(assignment.shard))
        if not answer.cancelled():
            unsettled = (Uncertainty.PROBING, Uncertainty.LOST)
            answer.set_result([each for each in attempts if each.uncertainty not in unsettled])
        return None

    async def _run_shard(self, assignment: Assignment, report: ReportAttempt) -> list[Task]:
        """Returns the tasks that did not run."""
        leases = [self.pool.leases[slot.id] for slot in assignment.slots]
        kind = OverlappedRun if assignment.shard.need.overlapped else ShardRun
        shard_run = kind(assignment.shard, leases, self._setup, report)
        try:
            await shard_run.run(
                want_spare=any(need.perf or need.alone for need in self._scheduler.waiting())
            )
        except DeviceFailed as error:
            self.pool.fail(error.lease, error)
            shard_run.abandon(f"{error.lease.slot.id} was taken out of use", hardware_fault=True)
            await self._reset([lease for lease in leases if lease is not error.lease])
        except (HolderLost, FarmError) as error:
            for lease in leases:
                self.pool.fail(lease, error)
            shard_run.abandon(str(error), hardware_fault=True)
        except Lost as error:
            shard_run.abandon(str(error), hardware_fault=False)
            await self._reset(leases)
        self.pool.note_use(leases)
        self._scheduler.release(assignment)
        return shard_run.leftover()

    async def _reset(self, leases: Sequence[DeviceLease]) -> None:
        for lease in leases:
            try:
                await lease.retire_extras()
                await lease.retire()
            except (Lost, DeviceFailed) as error:
                self.pool.fail(lease, error)
