"""Reading a large store: `report` beside a year of runs, and `regressions` against Otava."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import series as s
from benchmarks.harness import Figure, Options, farm, main
from benchmarks.large_store import add_night, add_record, columns_of_cases
from farm.store.layout import Store

_STEPPED = 0.1
"""The share of series that have a step."""


def measure(options: Options) -> Iterator[Figure]:
    cases, nights = (500, 110) if options.quick else (30_000, 330)
    rng = np.random.default_rng(0)
    latencies = np.array(
        [(s.stepped if rng.random() < _STEPPED else s.flat)(rng).values for _ in range(cases)]
    )
    with tempfile.TemporaryDirectory() as folder:
        store, single = Store(Path(folder, "many")), Store(Path(folder, "one"))
        rows = columns_of_cases(rng, cases)
        for night in range(s.RUNS):
            add_night(store, night, rows, latencies[:, night])
        yield from _regressions(store, latencies, sample=20 if options.quick else 300)

        # Only the latest run's results are read, so the nights between share one file.
        for night in range(s.RUNS, nights - 1):
            os.link(store.folder("night-0").parquet, add_record(store, night, cases))
        for each in (store, single):
            add_night(each, nights - 1, rows, latencies[:, 0])
        rounds = [
            [farm("report", "--results", e.root).seconds for e in (store, single)] for _ in range(5)
        ]
        many, one = np.min(rounds, axis=0)
        name = f"`report` with {nights} runs of {cases:,} results, against one run"
        yield Figure(name, many / one, at_most=1.5, note=f"{many:.2f} s and {one:.2f} s")


def _regressions(store: Store, latencies: np.ndarray, sample: int) -> Iterator[Figure]:
    tiny = Store(store.root.with_name("tiny"))
    add_night(tiny, 0, columns_of_cases(np.random.default_rng(0), 1), latencies[:1, 0])
    costs, idle = (
        [farm("regressions", "--results", each.root, "--format", "json") for _ in range(3)]
        for each in (store, tiny)
    )
    seconds, start_up = (min(cost.seconds for cost in of) for of in (costs, idle))
    rate = len(latencies) / max(seconds - start_up, 0.001)
    name = f"`regressions` over {len(latencies):,} series of {s.RUNS} runs"
    if python := s.peers_python():
        series = [s.Series(values, []) for values in latencies[:sample].tolist()]
        theirs = sample / s.by_peer(python, "Otava", series)[1]
        note = f"{seconds:.2f} s, of which start-up {start_up:.2f} s; Otava {theirs:,.0f} series/s"
        yield Figure(f"{name}, against Otava", rate / theirs, at_least=20, note=note)
    else:
        yield Figure(name, rate, " series/s")
    yield Figure(f"{name}: memory", max(c.peak_bytes for c in costs) / 1e9, " GB", at_most=2)


if __name__ == "__main__":
    main(measure)
