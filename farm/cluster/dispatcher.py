"""The loop that hands shards to devices until none is left, or none can be."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from farm.cases.model import CaseFile
from farm.cluster.builds import Builds
from farm.cluster.calls import HolderLost, Lost, cancel_all
from farm.cluster.pool import Pool, State
from farm.cluster.scheduler import Assignment, Scheduler
from farm.cluster.shift import Shift
from farm.cluster.station import Orders, Sick, Station
from farm.cluster.tasks import Attempt, Task
from farm.errors import FarmError
from farm.job.model import Job
from farm.socs import Soc
from farm.store.layout import Store

log = logging.getLogger(__name__)

_REFRESH_S = 1
_STRAGGLERS_S = 30
"""How long the first device that is ready waits for those that are still opening."""


class Dispatcher:
    def __init__(
        self,
        job: Job,
        kind: str,
        targets: Sequence[Soc],
        plugins: Sequence[CaseFile],
        store: Store,
        builds: dict[str, dict[str, str]],
    ) -> None:
        """`builds` is by node, and is filled in as executors start."""
        self._job = job
        self._scheduler = Scheduler(kind)
        self._changed = asyncio.Event()
        admit = Builds(kind, builds, allow_mixed=job.allow_mixed_builds).admit
        orders = Orders(job, kind, plugins, admit)
        self.pool = Pool(orders, targets, store, self._scheduler, self._changed.set)
        self._shifts: set[asyncio.Task[None]] = set()
        self._submitted: list[Task] = []
        self._refresh: asyncio.Task[None] | None = None
        self._refreshed_at = 0.0
        self._refusals_told = 0

    async def open(self, kinds: Iterable[str]) -> None:
        """Waits for the first executors. Raises FarmError if one finds the sweep ill set up."""
        self.pool.kinds.update(kinds)
        await self.pool.refresh()
        since = waiting_since = time.monotonic()
        while True:
            if self.pool.refusals:
                raise next(iter(self.pool.refusals.values()))
            serving, now = self.pool.count(State.SERVING), time.monotonic()
            since = since if serving else now
            unsettled = self.pool.count(State.OPENING) or (
                self.pool.count(State.REQUESTED) and now - since < 2
            )
            if not unsettled or now - since > _STRAGGLERS_S:
                return
            if now - waiting_since > 20 and not serving and not self.pool.count(State.OPENING):
                log.info("Waiting for devices; another job on the cluster holds them")
                waiting_since = float("inf")
            await self._next_change()

    def submit(self, tasks: Iterable[Task]) -> None:
        self._submitted.extend(tasks)
        self._changed.set()

    async def run(self, report: Callable[[Attempt], None]) -> str | None:
        """Returns None when every task has been reported, and else why the rest cannot be."""
        stalled_since, patience = time.monotonic(), random.uniform(5, 15)
        while True:
            self._start_shifts(report)
            waiting = self._scheduler.waiting()
            if not self._shifts and not waiting:
                return None
            if self._shifts or self.pool.count(State.OPENING):
                stalled_since = time.monotonic()
            stalled_s = time.monotonic() - stalled_since
            if self.pool.count(State.REQUESTED):
                # Two sweeps may each hold a part of what the other needs. One of them lets go.
                if stalled_s > patience:
                    self.pool.give_back()
                    stalled_since, patience = time.monotonic(), random.uniform(5, 15)
            elif stalled_s > 2 * _REFRESH_S + (self._job.node_wait_s if self._job.address else 0):
                needs = {
                    f"node with {need.ranks} devices" if need.ranks > 1 else "device": need.target
                    for need in waiting
                }
                return "; ".join(
                    f"there is no {what} left for {target}" for what, target in needs.items()
                )
            await self._next_change()

    async def halt(self) -> None:
        """Stops what is running. What it has finished is still reported."""
        await cancel_all([*self._shifts, *filter(None, [self._refresh])])

    async def close(self) -> None:
        await self.halt()
        await self.pool.close()

    async def _next_change(self) -> None:
        if self._refresh and self._refresh.done():
            refresh, self._refresh = self._refresh, None
            refresh.result()
        if not self._refresh and time.monotonic() - self._refreshed_at > _REFRESH_S:
            self._refresh, self._refreshed_at = (
                asyncio.ensure_future(self.pool.refresh()),
                time.monotonic(),
            )
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._changed.wait(), _REFRESH_S / 2)
        self._changed.clear()

    def _start_shifts(self, report: Callable[[Attempt], None]) -> None:
        for shift in [shift for shift in self._shifts if shift.done()]:
            self._shifts.remove(shift)
            shift.result()
        for refusal in list(self.pool.refusals.values())[self._refusals_told :]:
            log.warning("left out of the sweep: %s", refusal)
            self._refusals_told += 1
        if self._submitted:
            tasks, self._submitted = self._submitted, []
            self._scheduler.submit(tasks)
            self.pool.kinds.update(map(self._scheduler.kind_for, self._scheduler.waiting()))
        for assignment in self._scheduler.assign():
            shift = asyncio.ensure_future(self._work(assignment, report))
            shift.add_done_callback(lambda _: self._changed.set())
            self._shifts.add(shift)

    async def _work(self, assignment: Assignment, report: Callable[[Attempt], None]) -> None:
        stations = [self.pool.stations[slot.id] for slot in assignment.slots]
        shift = Shift(assignment.shard, stations, self._job, report)
        try:
            await shift.run(
                want_spare=any(need.perf or need.alone for need in self._scheduler.waiting())
            )
        except Sick as error:
            self.pool.fail(error.station, error)
            shift.abandon(f"{error.station.slot.id} was quarantined", hardware_fault=True)
            await self._reset([station for station in stations if station is not error.station])
        except (HolderLost, FarmError) as error:
            for station in stations:
                self.pool.fail(station, error)
            shift.abandon(str(error), hardware_fault=True)
        except Lost as error:
            shift.abandon(str(error), hardware_fault=False)
            await self._reset(stations)
        self._scheduler.release(assignment)
        self.submit(shift.leftover())

    async def _reset(self, stations: Sequence[Station]) -> None:
        for station in stations:
            try:
                await station.retire()
            except (Lost, Sick) as error:
                self.pool.fail(station, error)
