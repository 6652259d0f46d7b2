"""Writing a store of millions of synthetic results in seconds."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from farm.store.layout import Store
from farm.store.runs import Run, State
from farm.store.schema import SCHEMA

_FIRST_RUN = datetime(2025, 1, 1, tzinfo=timezone.utc)


def columns_of_cases(rng: np.random.Generator, cases: int) -> dict[str, Sequence[object]]:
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


def add_night(store: Store, night: int, rows: dict, latencies: np.ndarray) -> None:
    timings = {"latency_us": latencies, "latency_spread_us": latencies / 100}
    run = {"run_id": f"night-{night}", "started_at": _FIRST_RUN + timedelta(days=night)}
    columns = rows | timings | {name: [value] * len(latencies) for name, value in run.items()}
    nothing = {name: pa.nulls(len(latencies)) for name in SCHEMA.names if name not in columns}
    table = pa.table(columns | nothing, SCHEMA)
    # Results arrive in another order every night.
    table = table.take(np.random.default_rng(night).permutation(len(table)))
    path = add_record(store, night, len(table))
    pq.write_table(table, path, compression="zstd", write_page_checksum=True)


def add_record(store: Store, night: int, results: int) -> Path:
    """Returns the path for the run's results."""
    started_at = _FIRST_RUN + timedelta(days=night)
    run = Run(run_id=f"night-{night}", started_at=started_at, state=State.COMPLETE, planned=results)
    folder = store.folder(run.run_id)
    folder.path.mkdir(parents=True)
    folder.record.write_text(run.model_dump_json())
    return folder.parquet
