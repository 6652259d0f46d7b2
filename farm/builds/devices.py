"""Devices that stay open from one step of an experiment to the next."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from farm.cluster.calls import cancel_all
from farm.cluster.dispatcher import Dispatcher
from farm.cluster.scheduler import HOST
from farm.cluster.setup import SweepSetup
from farm.cluster.tasks import Attempt, RunInOrder, Task, Uncertainty
from farm.errors import Incomplete
from farm.formats.paired.batch import PairedBatch
from farm.outcome import Status
from farm.socs import Soc
from farm.sweep.stopping import Stop

T = TypeVar("T")

_POLL_S = 0.25
_TRIES = 3
"""How often a batch is run before the loss of its executor, device or node ends the experiment."""
_BATCH_S = 1.0
"""An estimate that gives each batch a shard of its own."""


class HeldDevices:
    """A sweep would start new executors at every step, which costs more than most steps do."""

    def __init__(
        self, setup: SweepSetup, stop: Stop, show: Callable[[list[str], list[str]], None]
    ) -> None:
        """`show` is told the devices that are held, and the sweeps that have others."""
        self._show = show
        self._setup = setup
        self._stop = stop
        self._loop = asyncio.new_event_loop()
        self._dispatcher: Dispatcher | None = None
        self._warm: list[str] = []
        """The devices that have run a batch, and so have fork servers."""

    def run(self, batches: Sequence[tuple[PairedBatch, Soc]]) -> list[Attempt]:
        """Returns an attempt for each batch, in any order. Raises Incomplete."""
        if self._setup.kind == HOST and len(batches) > 1 and any(b.timed for b, _ in batches):
            # A host's cores share caches and memory, so only one of them times at a time.
            return [attempt for batch in batches for attempt in self.run([batch])]
        return self._loop.run_until_complete(self._unless_stopped(self._run(batches)))

    def rest(self) -> None:
        """Gives back the devices that other sweeps need. Call it now and then between steps."""
        if self._dispatcher:
            self._loop.run_until_complete(self._dispatcher.rest())
            self._show_activity()

    def release(self) -> None:
        """Gives the devices back to the cluster. The next `run` takes devices again."""
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher:
            self._loop.run_until_complete(dispatcher.close())
            self._warm.clear()
            self._show([], [])

    def close(self) -> None:
        self.release()
        self._loop.close()

    def _show_activity(self) -> None:
        if self._dispatcher:
            pool = self._dispatcher.pool
            self._show(pool.devices(), pool.sharing.waiting_for)

    async def _run(self, batches: Sequence[tuple[PairedBatch, Soc]]) -> list[Attempt]:
        if self._dispatcher is None:
            self._dispatcher = Dispatcher(self._setup, {})
            await self._dispatcher.open([self._setup.kind])
        dispatcher, warm = self._dispatcher, iter(self._warm.copy())
        done: list[Attempt] = []
        lost: list[str] = []

        def report(attempt: Attempt) -> None:
            task, device = attempt.task, attempt.place.device_id
            if attempt.uncertainty is Uncertainty.PROBING:
                return
            if attempt.outcome.status is Status.PASSED:
                done.append(attempt)
                self._warm += [device] if device and device not in self._warm else []
            elif task.attempt < _TRIES:
                dispatcher.submit([replace(task, attempt=task.attempt + 1, prefer=None)])
            else:
                lost.append(f"a batch failed {_TRIES} times: {attempt.outcome.reason}")

        dispatcher.submit(Task(*each, _BATCH_S, prefer=next(warm, None)) for each in batches)
        if reason := await dispatcher.run(report, _nothing) or next(iter(lost), None):
            raise Incomplete(reason)
        return done

    async def _unless_stopped(self, coroutine: Coroutine[Any, Any, T]) -> T:
        work = asyncio.ensure_future(coroutine)
        try:
            while not (work.done() or self._stop.reason):
                await asyncio.wait([work], timeout=_POLL_S)
                self._show_activity()
            if not work.done():
                raise Incomplete(str(self._stop.reason))
            return work.result()
        finally:
            await cancel_all([work])


async def _nothing(_: RunInOrder) -> None:
    pass
