"""A sweep on a Ray that is up: from its first executors to its finished run."""

import asyncio
import logging
import signal
import time
from datetime import datetime
from typing import Any

from farm.analysis.expectations import Expectations
from farm.cluster.calls import cancel_all
from farm.cluster.dispatcher import Dispatcher
from farm.cluster.scheduler import HOST
from farm.cluster.survey import Offer
from farm.errors import Incomplete
from farm.store.layout import Store
from farm.store.runs import Run, State
from farm.store.writer import RunWriter
from farm.sweep import progress
from farm.sweep.plan import Planner, rows
from farm.sweep.preparation import Prepared
from farm.sweep.recorder import Recorder
from farm.sweep.resuming import Done

log = logging.getLogger(__name__)

_FLUSH_S = 0.25
"""With the poll of an executor's spool, this keeps a finished result's wait under a second."""


class Driver:
    def __init__(self, prepared: Prepared, offer: Offer, store: Store, run: Run) -> None:
        self._prepared = prepared
        self._offer = offer
        self._store = store
        self._run = run
        self._targets = offer.targets(prepared.job.soc)
        self._dispatcher = Dispatcher(
            prepared.job, offer.kind, self._targets, prepared.plugins, store, run.builds
        )
        # A resumed run must find the same hardware, and sweep the same SoCs.
        run.device = offer.kind
        run.job.update(device=offer.kind, soc=[target.value for target in self._targets])

    async def drive(self, deadline: datetime | None) -> None:
        stop = _stop_signal(deadline)
        opening = asyncio.ensure_future(self._dispatcher.open(self._kinds()))
        try:
            await _either(opening, stop)
            if not opening.done():
                raise Incomplete(f"the sweep had not begun when {stop.result()}")
            opening.result()
            self._warn_of_overlooked_providers()
            await self._write_run(stop)
        finally:
            await cancel_all([opening])
            await self._dispatcher.close()

    def _kinds(self) -> set[str]:
        return {HOST if case.on_host else self._offer.kind for case in self._prepared.cases}

    def _warn_of_overlooked_providers(self) -> None:
        """Without `--provider`, a sweep would pass having never called the user's kernel."""
        stations = self._dispatcher.pool.stations.values()
        identities = filter(None, (station.identity for station in stations))
        for name in sorted({name for each in identities for name in each.overlooked_providers}):
            message = "this sweep tests %s and not the plugin's %s; for that, add --provider %s"
            log.warning(message, self._run.provider, name, name)

    async def _write_run(self, stop: asyncio.Future[str]) -> None:
        resumed = self._store.folder(self._run.run_id).record.exists()
        writer = RunWriter(self._store, self._run)
        started = time.monotonic()
        stopped_by: str | None = "the driver failed"
        try:
            # Read under the writer's lock, so that no other driver adds to it.
            done = Done.read(self._store, self._run, self._prepared.cases) if resumed else Done()
            recorder = self._enter_rows(writer, done)
            started = time.monotonic()
            stopped_by = await self._dispatch(writer, recorder, stop)
        except OSError as error:
            stopped_by = _unwritable(error)
        finally:
            seconds = time.monotonic() - started
            for name, station in self._dispatcher.pool.stations.items():
                self._run.busy[name] = round(min(station.busy_s / seconds, 1), 4)
            try:
                writer.finish(stopped_by)
            except OSError as error:
                self._run.state, self._run.stopped_by = State.INCOMPLETE, _unwritable(error)

    def _enter_rows(self, writer: RunWriter, done: Done) -> Recorder:
        job, run = self._prepared.job, self._run
        expectations = Expectations.load(self._store, job.track, job.provider, before=run)
        planner = Planner(job, self._offer, expectations)
        baselines = self._prepared.baselines
        recorder = Recorder(writer, planner, baselines, done, self._dispatcher.submit)
        for plugin in self._prepared.plugins:
            writer.save_blob(plugin)
        run.planned = 0
        for case, target in rows(self._prepared.cases, self._targets):
            recorder.enter(case, target)
        for case, target in done.follow_ups:
            recorder.follow_up(case, target)
        self._prepared.cases.clear()  # Each is now freed once it has its result.
        writer.save_run()
        stored = f", {len(done.results)} of them already stored" if done.results else ""
        log.info("Run %s on %s. Rows: %d%s", run.run_id, run.device, run.planned, stored)
        return recorder

    async def _dispatch(
        self, writer: RunWriter, recorder: Recorder, stop: asyncio.Future[str]
    ) -> str | None:
        """Returns why some rows have no result, if any has none."""
        work = asyncio.ensure_future(self._dispatcher.run(recorder.report))
        try:
            with progress.showing() as show:
                while not (work.done() or stop.done()):
                    await _either(work, stop, _FLUSH_S)
                    writer.flush()
                    show(recorder.counts, self._run.planned)
            return work.result() if work.done() else stop.result()
        finally:
            await cancel_all([work])
            await self._dispatcher.halt()


async def _either(
    one: asyncio.Future[Any], other: asyncio.Future[Any], timeout: float | None = None
) -> None:
    await asyncio.wait([one, other], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)


def _stop_signal(deadline: datetime | None) -> asyncio.Future[str]:
    """Comes to hold the reason for stopping early."""
    loop = asyncio.get_running_loop()
    stop: asyncio.Future[str] = loop.create_future()

    def because(reason: str) -> None:
        if not stop.done():
            stop.set_result(reason)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN or number != signal.SIGHUP:  # nohup
            loop.add_signal_handler(number, because, f"it was stopped by {number.name}")
    if deadline:
        loop.call_later(deadline.timestamp() - time.time(), because, "it reached its deadline")
    return stop


def _unwritable(error: OSError) -> str:
    return f"the store could not be written: {error.strerror or error}"
