"""Reading a store of many small runs, as a CI server that sweeps every commit leaves it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Figure, Options, farm, main
from farm.job.model import Job
from farm.store.layout import Store
from tests.support.stores import add_run, result

_CASES = 20
_RUNS_A_DAY = 100
"""With so many, every run is recent enough to hold latest results."""
_COMMANDS = {
    "`sql` counting statuses": ("sql", "SELECT status, count(*) FROM results GROUP BY ALL"),
    "`metrics`": ("metrics",),
}


def measure(options: Options) -> Iterator[Figure]:
    counts = (30, 300) if options.quick else (300, 3000)
    with tempfile.TemporaryDirectory() as folder:
        stores = [filled(Store(Path(folder, str(count))), count) for count in counts]
        for name, command in _COMMANDS.items():
            rounds = [[farm(*command, "--results", s.root) for s in stores] for _ in range(5)]
            few, many = (min(cost.seconds for cost in of) for of in zip(*rounds, strict=True))
            name = f"{name} on {counts[1]:,} runs against {counts[0]:,}"
            yield Figure(name, many / few, at_most=3, note=f"{many:.2f} s and {few:.2f} s")
            megabytes = max(costs[1].peak_bytes for costs in rounds) / 1e6
            yield Figure("Its memory", megabytes, " MB", at_most=300)


def filled(store: Store, runs: int) -> Store:
    """Writes each run as a sweep does. A quarter of its cases are timed."""
    rng, job = np.random.default_rng(0), Job().model_dump(mode="json", by_alias=True)
    for number in range(runs):
        rows = [result(f"Case{n}", op=f"Op{n % 5}", error_ratio=n / 50) for n in range(_CASES)]
        for n in range(0, _CASES, 4):
            rows[n] = result(f"Case{n}", op=f"Op{n % 5}", latency_us=rng.normal(100, 1))
        add_run(store, rows, number / _RUNS_A_DAY, job=job, labels={"commit": rng.bytes(20).hex()})
    return store


if __name__ == "__main__":
    main(measure)
