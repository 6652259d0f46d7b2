"""Sweeps as a library: open a cluster, and then run any number of sweeps on it.

with open_cluster(job) as cluster:
    first = cluster.sweep(prepare(job, store))
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from farm.cluster import launcher
from farm.devices.base import best_kind
from farm.job.model import Job
from farm.store.runs import Run
from farm.sweep.preparation import Prepared
from farm.sweep.stopping import Stop


@dataclass(frozen=True)
class Cluster:
    kind: str | None
    """The kind of device for a job that names none. None means the best that the nodes have."""

    def sweep(self, prepared: Prepared, stop: Stop | None = None) -> Run:
        """Runs the rows that have no result yet, and returns the run once it has ended."""
        # These import Ray, which must find the launcher's settings in place.
        from farm.cluster.capacity import read_capacity
        from farm.sweep.driver import Driver

        job = prepared.job
        driver = Driver(prepared, read_capacity(job.device or self.kind, job.workers))
        stop = stop or Stop()
        with stop.watching(lambda: driver.writer.cancellation() if driver.writer else None):
            asyncio.run(driver.drive(stop))
        return prepared.run


@contextmanager
def open_cluster(job: Job) -> Iterator[Cluster]:
    """Joins the cluster at the job's `address`, or starts a private one with its devices."""
    if job.address:
        with launcher.joined(job.address):
            yield Cluster(job.device)
    else:
        kind = job.device or best_kind()
        with launcher.embedded(kind, job.workers):
            yield Cluster(kind)
