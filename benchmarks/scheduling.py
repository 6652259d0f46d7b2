"""The real scheduler on a simulated clock. Durations are log-normal, and estimates are off."""

import heapq
import itertools
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Figure, Options, main
from farm.cluster.scheduler import Scheduler, Slot
from farm.cluster.tasks import Task
from farm.socs import DEFAULT_SOC
from tests.support.rows import add_row, to_case

_CALL_S = 0.002
"""What a device loses between two shards."""
_FRESH_EXECUTOR_S = 0.05
"""And before a perf shard, with a warm spare."""
_PERF_SHARE = 0.05


def simulate(devices: int, cases: int) -> tuple[float, float]:
    """The share of the sweep that devices spent on cases, and its length in seconds."""
    random = np.random.default_rng(0)
    durations = np.minimum(random.lognormal(np.log(0.2), 1.8, cases), 600)  # The default timeout.
    estimates = durations * random.lognormal(0, 0.3, cases)
    func, perf = to_case(add_row()), to_case(add_row(TestType="Performance"))

    scheduler = Scheduler("npu")
    for number in range(devices):
        scheduler.add_slot(Slot(f"card{number}", f"node{number // 8}", "npu", DEFAULT_SOC))
    scheduler.submit(
        Task(perf if draw < _PERF_SHARE else func, DEFAULT_SOC, estimate, attempt=number)
        for number, (estimate, draw) in enumerate(
            zip(estimates.tolist(), random.random(cases), strict=True)
        )
    )
    now, running, order, done = 0.0, [], itertools.count(), 0
    while True:
        for assignment in scheduler.assign():
            shard = assignment.shard
            work = sum(durations[task.attempt] for task in shard.tasks)
            end = now + _CALL_S + _FRESH_EXECUTOR_S * shard.need.perf + work
            heapq.heappush(running, (end, next(order), assignment))
            done += len(shard.tasks)
        if not running:
            assert done == cases
            return durations.sum() / (devices * now), now
        now, _, finished = heapq.heappop(running)
        scheduler.release(finished)


def measure(options: Options) -> Iterator[Figure]:
    devices, cases = (20, 20_000) if options.quick else (1000, 1_000_000)
    start = time.perf_counter()
    busy, seconds = simulate(devices, cases)
    note = f"a sweep of {seconds:.0f} s, scheduled in {time.perf_counter() - start:.0f} s"
    name = f"Busy share of {devices:,} simulated devices, {cases:,} cases"
    yield Figure(name, 100 * busy, "%", at_least=95, note=note)


if __name__ == "__main__":
    main(measure)
