"""Running a shard of func cases on several executors of one card.

Their kernels take turns, so one executor makes inputs and goldens while another has the card. Each
has its own process and progress log, so a crash or a hang is blamed as it would be alone.
"""

import asyncio
import time
from dataclasses import replace
from typing import Any

from farm.cluster.calls import cancel_all, gather_all
from farm.cluster.lease import DeviceLease
from farm.cluster.shard_run import ShardRun
from farm.cluster.sharding import FUNC_SHARD_S, OVERLAPPED_SHARD_S
from farm.cluster.tasks import Task, Uncertainty
from farm.outcome import Outcome

_WORTH_STARTING_S = 3
"""With less work, a further executor would be ready too late. One that a job asks for starts."""


class OverlappedRun(ShardRun):
    async def _run_single(self, want_spare: bool) -> None:
        first, target = self._ranks[0], self._need.target
        await first.ready(target)
        work_s = first.busy_s + sum(task.estimate_s for task in self._tasks)
        is_worth_it = work_s >= _WORTH_STARTING_S or bool(self._setup.executors_per_card)
        extras = await first.extras(target, start=is_worth_it)
        if want_spare or first.replacements:
            first.warm_spare(while_timing=False)
        start = time.monotonic()
        self._deadline = start + 2 * OVERLAPPED_SHARD_S
        own = asyncio.ensure_future(self._work(first))

        async def join(extra: DeviceLease, ready: asyncio.Future[bool]) -> None:
            either: list[asyncio.Future[Any]] = [ready, own]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if ready.done() and ready.result():
                await self._work(extra)

        try:
            await gather_all([own, *(join(*each) for each in extras.items())])
        finally:
            await cancel_all([own])
            first.busy_s += time.monotonic() - start
        if len(self._unprobed) > 1:  # One fault may have caused the others.
            self._unprobed = [
                replace(each, uncertainty=each.uncertainty or Uncertainty.UNEXPLAINED)
                for each in self._unprobed
            ]

    async def _work(self, lease: DeviceLease) -> None:
        """After a fault no executor takes more, since the card must be probed first."""
        batch: list[Task] = []

        def finish(outcome: Outcome, uncertainty: Uncertainty | None) -> None:
            self._conclude(lease, batch.pop(0), outcome, uncertainty)

        while self._tasks and not self._unprobed and time.monotonic() < self._deadline:
            seconds, most = 0.0, max(len(self._tasks) // 8, 1)  # So the executors end together.
            while len(batch) < most and seconds < FUNC_SHARD_S:
                batch.append(self._tasks.popleft())
                seconds += batch[-1].estimate_s
            try:
                assert lease.executor
                await self._run_on(lease, lease.executor, list(batch), finish)
            finally:
                self._tasks.extendleft(reversed(batch))
                batch.clear()
