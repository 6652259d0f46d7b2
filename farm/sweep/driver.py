"""Runs a sweep on a Ray that is up, from its first executors to its finished run."""

import asyncio
import logging
import time
from functools import partial

from farm.analysis.expectations import Expectations, recent_runs
from farm.cluster.calls import cancel_all
from farm.cluster.capacity import Capacity
from farm.cluster.dispatcher import Dispatcher
from farm.cluster.scheduler import HOST
from farm.cluster.setup import SweepSetup
from farm.errors import Incomplete
from farm.socs import Soc
from farm.store.devices import StoredQuarantine
from farm.store.peaks import StoredPeaks
from farm.store.runs import State
from farm.store.writer import RunWriter
from farm.sweep import progress
from farm.sweep.earlier_verdicts import EarlierVerdicts
from farm.sweep.news import note_old_commit, note_regressions
from farm.sweep.owners import Owners
from farm.sweep.plan import Planner, rows
from farm.sweep.preparation import Prepared
from farm.sweep.recorder import Recorder
from farm.sweep.resuming import Done
from farm.sweep.stopping import Stop

log = logging.getLogger(__name__)

_FLUSH_S = 0.25
"""A finished result then waits less than a second before it is stored."""


class Driver:
    def __init__(self, prepared: Prepared, capacity: Capacity) -> None:
        job, run = prepared.job, prepared.run
        self.writer = prepared.writer
        """It is None until the run is in the store."""
        self._prepared = prepared
        self._capacity = capacity
        self._store = prepared.store
        self._run = run
        self._targets = capacity.targets(job.soc)
        self._peaks = StoredPeaks(prepared.store, job.peaks)
        setup = SweepSetup(
            capacity.kind,
            job.settings(),
            {soc: job.environment(soc) for soc in Soc},
            self._targets,
            prepared.plugins,
            StoredQuarantine(prepared.store),
            job.workers,
            job.memory_limit_gb,
            job.node_wait_s if job.address else 0,
            job.allow_mixed_builds,
            operators=frozenset(case.op for case in prepared.cases),
            artifacts=prepared.artifacts,
            peaks=self._peaks,
            executors_per_card=job.executors_per_card,
            name=run.run_id,
            priority=job.priority,
        )
        self._dispatcher = Dispatcher(setup, run.builds)
        # A resumed run must find the same hardware, and sweep the same SoCs.
        run.device = capacity.kind
        run.job.update(device=capacity.kind, soc=[target.value for target in self._targets])

    async def drive(self, stop: Stop) -> None:
        opening = asyncio.ensure_future(self._dispatcher.open(self._kinds()))
        try:
            while not (opening.done() or stop.reason):
                await asyncio.wait([opening], timeout=_FLUSH_S)
                self._show_activity()
            if not opening.done():
                raise Incomplete(f"the sweep had not begun when {stop.reason}")
            opening.result()
            self._adopt_provider()
            await self._write_run(stop)
        finally:
            await cancel_all([opening])
            await self._dispatcher.close()

    def _show_activity(self) -> None:
        pool = self._dispatcher.pool
        if self.writer:
            self.writer.show_activity(pool.devices(), pool.sharing.waiting_for)

    def _kinds(self) -> set[str]:
        return {HOST if case.on_host else self._capacity.kind for case in self._prepared.cases}

    def _adopt_provider(self) -> None:
        """Records the provider that the executors test, since only they import the plugins."""
        if provider := self._dispatcher.provider:
            self._run.provider = self._run.job["provider"] = provider

    async def _write_run(self, stop: Stop) -> None:
        writer = self.writer = self.writer or RunWriter(self._store, self._run)
        started = time.monotonic()
        stopped_by: str | None = "the driver failed"
        try:
            # Read under the writer's lock, so that no other driver adds to it.
            writer.set_aside_damage()
            done = Done.read(self._store, self._run, self._prepared.cases)
            recorder = self._enter_rows(writer, done)
            started = time.monotonic()
            stopped_by = await self._dispatch(writer, recorder, stop)
        except OSError as error:
            stopped_by = _unwritable(error)
        finally:
            seconds = time.monotonic() - started
            for name, lease in self._dispatcher.pool.leases.items():
                self._run.busy[name] = round(min(lease.busy_s / seconds, 1), 4)
                self._run.kernel_busy[name] = round(min(lease.kernel_s / seconds, 1), 4)
            try:
                writer.finish(stopped_by, review=partial(note_regressions, self._store))
            except OSError as error:
                self._run.state, self._run.stopped_by = State.INCOMPLETE, _unwritable(error)

    def _enter_rows(self, writer: RunWriter, done: Done) -> Recorder:
        job, run = self._prepared.job, self._run
        note_old_commit(self._store, run)
        recent = recent_runs(self._store, job.track, run.provider, before=run)
        verdicts = EarlierVerdicts(self._store, run, recent, job.judge_afresh)
        planner = Planner(job, self._capacity, Expectations.load(self._store, recent), verdicts)
        reviews, submit = self._prepared.reviews, self._dispatcher.submit
        owners = Owners(job, run.labels.get("commit"))
        recorder = Recorder(writer, planner, reviews, done, submit, self._peaks, owners)
        for file in filter(None, [*self._prepared.plugins, self._prepared.artifacts]):
            writer.save_blob(file)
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

    async def _dispatch(self, writer: RunWriter, recorder: Recorder, stop: Stop) -> str | None:
        """Returns why some rows have no result, if any has none."""
        work = asyncio.ensure_future(self._dispatcher.run(recorder.report, recorder.check_order))
        try:
            with progress.showing() as show:
                while not (work.done() or stop.reason):
                    await asyncio.wait([work], timeout=_FLUSH_S)
                    writer.flush()
                    self._show_activity()
                    show(recorder.counts, self._run.planned)
            return work.result() if work.done() else stop.reason
        finally:
            await cancel_all([work])
            await self._dispatcher.halt()


def _unwritable(error: OSError) -> str:
    return f"the store could not be written: {error.strerror or error}"
