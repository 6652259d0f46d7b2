"""Everything that the store knows of one result."""

import json
from dataclasses import fields
from typing import Any

import pyarrow.compute as pc

from farm.analysis.regressions import read_changes, up_to
from farm.debugging.lookup import Stored
from farm.outcome import Accuracy, Outcome, Status
from farm.store.layout import Store
from farm.store.reading import read_each, read_results
from farm.store.runs import Run
from farm.store.schema import Record

_FACTS = (
    *("case_name", "case_id", "row_id", "op", "kind", "dtype", "shapes", "params", "run_id"),
    *("started_at", "soc", "target_soc", "device_id", "provider", "status", "reason", "flaky"),
    *("known_failure", "judged_by", "expected_error", "actual_error", "comparison", "error_ratio"),
    *("elements", "bad_elements", "diagnosis", "diagnosis_class", "latency_us", "log"),
    "owners",
)
_DIAGNOSIS = ("evidence", "cause", "next_step", "worst_elements", "error_map")
_SERIES = ("case_id", "soc", "target_soc", "provider")
_POINT = ("status", "error_ratio", "diagnosis", "output_hash", "latency_us")
_RUNS_BACK = 15


def explain(store: Store, stored: Stored) -> dict[str, Any]:
    record = stored.record
    details = json.loads(record["details"] or "{}")
    return {
        **{name: record[name] for name in _FACTS},
        **{name: details.get(name) for name in _DIAGNOSIS},
        "artifacts": [str(store.artifact(stored.run, name)) for name in record["artifacts"] or ()],
        "regressions": [
            vars(change) | {"change": str(change)}
            for change in read_changes(store, store.runs(stored.run.track)).open
            if change.case_id == record["case_id"]
        ],
        "history": _history(store, stored),
    }


def of_outcome(outcome: Outcome) -> dict[str, Any]:
    """Returns the same verdict and diagnosis, for an outcome that is in no store."""
    return {
        "status": outcome.status.value,
        "reason": outcome.reason,
        **{field.name: getattr(outcome.accuracy, field.name, None) for field in fields(Accuracy)},
        **{name: outcome.details.get(name) for name in _DIAGNOSIS},
    }


def _history(store: Store, stored: Stored) -> list[Record]:
    """Returns the case's series in the runs up to this one, oldest first."""
    runs = up_to(store, stored.run)

    def worst(run: Run) -> Record | None:
        results = read_results(store, run, [*_SERIES, *_POINT])
        rows = results.filter(pc.field("case_id") == stored.record["case_id"]).to_pylist()
        return max(
            (row for row in rows if all(row[name] == stored.record[name] for name in _SERIES)),
            key=lambda row: (list(Status).index(row["status"]), row["error_ratio"] or 0),
            default=None,
        )

    return [
        {"run_id": run.run_id, "commit": run.labels.get("commit")}
        | {name: row[name] for name in _POINT}
        for run, row in read_each(runs[-_RUNS_BACK:], worst)
        if row
    ]
