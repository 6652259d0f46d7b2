"""Reading a large store: `report` beside a year of runs, and `regressions` against Otava."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import series as s
from benchmarks.harness import Figure, Options, farm, main
from farm.store.layout import Store
from farm.store.runs import Run, State
from farm.store.schema import SCHEMA

_FIRST_RUN = datetime(2025, 1, 1, tzinfo=timezone.utc)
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
        rows = _rows(rng, cases)
        for night in range(s.RUNS):
            _add_run(store, night, rows, latencies[:, night])
        yield from _regressions(store, latencies, sample=20 if options.quick else 300)

        # Only the latest run's results are read, so the nights between share one file.
        for night in range(s.RUNS, nights - 1):
            os.link(store.folder("night-0").parquet, _add_record(store, night, cases))
        for each in (store, single):
            _add_run(each, nights - 1, rows, latencies[:, 0])
        rounds = [
            [farm("report", "--results", e.root).seconds for e in (store, single)] for _ in range(5)
        ]
        many, one = np.min(rounds, axis=0)
        name = f"`report` with {nights} runs of {cases:,} results, against one run"
        yield Figure(name, many / one, at_most=1.5, note=f"{many:.2f} s and {one:.2f} s")


def _regressions(store: Store, latencies: np.ndarray, sample: int) -> Iterator[Figure]:
    tiny = Store(store.root.with_name("tiny"))
    _add_run(tiny, 0, _rows(np.random.default_rng(0), 1), latencies[:1, 0])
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


def _rows(rng: np.random.Generator, cases: int) -> dict[str, Sequence[object]]:
    """What a sweep stores of each case, night after night."""
    same = {
        **dict.fromkeys(("soc", "target_soc"), "Ascend910B"),
        **dict.fromkeys(("stands", "final"), True),
        **dict.fromkeys(("flaky", "disturbed"), False),
        "kind": "perf",
        "dtype": "float16",
        "status": "passed",
        "judged_by": "provider",
        "provider": "atb",
        "chip": "Ascend910B3",
        "device": "npu",
        "node": "node1",
        "attempt": 1,
        "purpose": "first",
        "timing_method": "event/warm",
        "error_basis": "seed 0",
        "source_file": "cases.csv",
    }
    return {name: [value] * cases for name, value in same.items()} | {
        "case_id": [rng.bytes(8).hex() for _ in range(cases)],
        "case_name": [f"Case{case}" for case in range(cases)],
        "op": [f"Op{case % 85}Operation" for case in range(cases)],
        "row_id": [f"cases.csv:{case}" for case in range(cases)],
        "source_line": range(cases),
        "device_id": [f"node1:npu:{case % 8}" for case in range(cases)],
        "error_ratio": rng.random(cases).tolist(),
    }


def _add_run(store: Store, night: int, rows: dict, latencies: np.ndarray) -> None:
    timings = {"latency_us": latencies, "latency_spread_us": latencies / 100}
    run = {"run_id": f"night-{night}", "started_at": _FIRST_RUN + timedelta(days=night)}
    columns = rows | timings | {name: [value] * len(latencies) for name, value in run.items()}
    nothing = {name: pa.nulls(len(latencies)) for name in SCHEMA.names if name not in columns}
    table = pa.table(columns | nothing, SCHEMA)
    # Results arrive in another order every night.
    table = table.take(np.random.default_rng(night).permutation(len(table)))
    path = _add_record(store, night, len(table))
    pq.write_table(table, path, compression="zstd", write_page_checksum=True)


def _add_record(store: Store, night: int, results: int) -> Path:
    """Returns the path for the run's results."""
    started_at = _FIRST_RUN + timedelta(days=night)
    run = Run(run_id=f"night-{night}", started_at=started_at, state=State.COMPLETE, planned=results)
    folder = store.folder(run.run_id)
    folder.path.mkdir(parents=True)
    folder.record.write_text(run.model_dump_json())
    return folder.parquet


if __name__ == "__main__":
    main(measure)
