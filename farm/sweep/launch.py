"""Bringing Ray up for a sweep, and down after it."""

import asyncio
from datetime import datetime

from farm.cluster import launcher
from farm.devices.base import DEVICES, best_kind
from farm.errors import Incomplete
from farm.job.model import Job
from farm.store.layout import Store
from farm.store.runs import Run, State
from farm.store.writer import check_writable
from farm.sweep.preparation import prepare
from farm.sweep.resuming import check_unchanged


def sweep(
    job: Job, store: Store, *, resumed: Run | None = None, deadline: datetime | None = None
) -> Run:
    """Runs the job, or what is left of `resumed`. A process can do this once."""
    if job.device:
        DEVICES[job.device]
    check_writable(store)
    prepared = prepare(job)
    if not prepared.cases:
        raise Incomplete("nothing was tested: there is no row to run")
    run = prepared.new_run()
    if resumed:
        check_unchanged(resumed, run)
        if resumed.state is State.COMPLETE:
            return resumed
        run = resumed.model_copy(update={"job": run.job, "labels": run.labels})

    kind = job.device
    if job.address:
        cluster = launcher.joined(job.address)
    else:
        kind = kind or best_kind()
        cluster = launcher.embedded(kind, job.workers)
    with cluster:
        # These import Ray, which must find the launcher's settings in place.
        from farm.cluster.survey import survey
        from farm.sweep.driver import Driver

        driver = Driver(prepared, survey(kind, job.workers), store, run)
        asyncio.run(driver.drive(deadline))
    return run
