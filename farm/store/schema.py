"""The stored form of an attempt. Columns may be added; none may change its meaning or go."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import datetime, timezone
from typing import Any

import pyarrow as pa

from farm.cases.model import Case
from farm.outcome import Accuracy, Outcome, Place, Timing
from farm.settings import Settings, effects
from farm.store.runs import FORMAT_VERSION, Run

VERSION_KEY = b"farm.format_version"

_TEXT, _REAL, _INT, _FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()
_TIME = pa.timestamp("us", tz="UTC")

SCHEMA = pa.schema(
    {
        "run_id": _TEXT,
        "track": _TEXT,
        "started_at": _TIME,  # Of the run.
        # The row
        "row_id": _TEXT,
        "case_id": _TEXT,
        "case_name": _TEXT,
        "op": _TEXT,
        "kind": _TEXT,
        "dtype": _TEXT,
        "shapes": _TEXT,  # As in InShape.
        "params": _TEXT,  # JSON.
        "source_file": _TEXT,
        "source_line": _INT,
        "expected_error": _TEXT,
        "owners": pa.list_(_TEXT),
        "case_format": _TEXT,
        "definition": _TEXT,  # JSON, for `Case.restore`.
        "files": _TEXT,  # JSON: the digest of each file, by name.
        # The attempt
        "attempt": _INT,
        "purpose": _TEXT,
        "stands": _FLAG,  # It is the row's result unless a later attempt stands too.
        "final": _FLAG,  # It is the row's result.
        "flaky": _FLAG,
        "order_dependent": _FLAG,
        "known_failure": _TEXT,  # The reason that the job gives.
        "finished_at": _TIME,
        "duration_s": _REAL,
        "device_s": _REAL,  # The part of it in kernels.
        # Where
        "soc": _TEXT,
        "target_soc": _TEXT,
        "chip": _TEXT,
        "node": _TEXT,
        "device": _TEXT,
        "device_id": _TEXT,
        "executor": _TEXT,
        "pid": _INT,
        "provider": _TEXT,
        "libraries": _TEXT,  # JSON: the hash of each loaded library under test, by name.
        # The verdict
        "status": _TEXT,
        "reason": _TEXT,
        "judged_by": _TEXT,
        "actual_error": _TEXT,
        "deterministic": _FLAG,  # Null if the case was executed only once.
        "comparison": _TEXT,
        "error_basis": _TEXT,  # Errors are comparable only where this is equal.
        "error_ratio": _REAL,
        "elements": _INT,
        "bad_elements": _INT,
        "worst_error": _REAL,
        "worst_output": _INT,
        "worst_index": pa.list_(_INT),
        "diagnosis": _TEXT,
        "diagnosis_class": _TEXT,
        "output_hash": _TEXT,
        "verdict_reused": _FLAG,
        "reusable_verdict": _TEXT,  # JSON, for `execution/reuse.py`.
        # Speed
        "latency_us": _REAL,
        "timing_method": _TEXT,
        "latency_spread_us": _REAL,
        "samples_us": pa.list_(pa.float32()),
        "host_total_us": _REAL,
        "baseline": _TEXT,
        "baseline_latency_us": _REAL,
        "speedup": _REAL,
        "peak_memory_bytes": _INT,
        "fixed_work_us": _REAL,
        "disturbed": _FLAG,
        "kernel_us": _REAL,
        "kernels": pa.list_(
            pa.struct({"name": _TEXT, "core": _TEXT, "launches": _INT, "us": _REAL})
        ),
        "pipes": pa.map_(_TEXT, _REAL),
        "bytes_moved": _INT,
        "flops": _INT,
        "roofline_share": _REAL,
        "bound": _TEXT,
        "cycles": _INT,
        "measures": pa.map_(_TEXT, _REAL),  # Those that extensions add.
        # The rest
        "log": _TEXT,
        "details": _TEXT,  # JSON.
        "artifacts": pa.list_(_TEXT),  # Paths below the run's folder.
        "follow_ups": _TEXT,  # JSON.
    },
    metadata={VERSION_KEY: str(FORMAT_VERSION)},
)

KEY = ("row_id", "soc", "target_soc")
"""The columns that have one result within one run."""

Record = dict[str, Any]
"""One attempt by column. Columns left out are null."""


_PLACE, _ACCURACY, _TIMING = ([f.name for f in fields(part)] for part in (Place, Accuracy, Timing))
_BASIS = [
    (name, effect.error_basis, Settings.model_fields[name].default)
    for name, effect in effects(Settings)
    if effect.error_basis
]


def to_record(run: Run, case: Case, place: Place, outcome: Outcome) -> Record:
    """Returns the record of a first attempt that counts."""
    outcome = outcome.without_secrets()
    record: Record = {
        "run_id": run.run_id,
        "track": run.track,
        "started_at": run.started_at,
        **case_columns(case),
        "case_id": case.case_id,
        "case_name": case.name,
        "op": case.op,
        "kind": case.kind.value,
        "dtype": case.dtype,
        "shapes": ";".join(",".join(map(str, shape)) for shape in case.shapes),
        "params": _json(case.params),
        "expected_error": case.expected_error,
        "attempt": 1,
        "purpose": "first",
        "stands": True,
        "flaky": False,
        "order_dependent": False,
        "finished_at": datetime.now(timezone.utc),
        "duration_s": outcome.duration_s,
        "device_s": outcome.device_s,
        "provider": case.provider or run.provider,
        "libraries": _json(outcome.libraries),
        "status": outcome.status.value,
        "reason": _valid(outcome.reason),
        "judged_by": outcome.judged_by,
        "actual_error": outcome.actual_error,
        "deterministic": outcome.deterministic,
        "verdict_reused": outcome.verdict_reused,
        "reusable_verdict": outcome.reusable_verdict,
        "cycles": outcome.cycles,
        "measures": list(outcome.measures.items()) or None,
        "log": _valid(outcome.log),
        "details": _json(outcome.details),
    }
    for part, names in ((place, _PLACE), (outcome.accuracy, _ACCURACY), (outcome.timing, _TIMING)):
        if part:
            record.update((name, getattr(part, name)) for name in names)
    if timing := outcome.timing:
        record["kernels"] = list(map(asdict, timing.kernels)) or None
        record["pipes"] = list(timing.pipes.items()) or None
    if cost := outcome.cost:
        record.update(bytes_moved=cost.bytes_moved, flops=cost.flops)
    if record.get("disturbed"):
        record["speedup"] = None
    if outcome.accuracy:
        inputs = ", ".join(text.format(run.job.get(name, unset)) for name, text, unset in _BASIS)
        record["error_basis"] = f"{inputs}; {outcome.reference}; {outcome.accuracy.comparison}"
    return record


def case_columns(case: Case) -> Record:
    """Returns what it takes to build the case again."""
    return {
        "row_id": case.row_id,
        "source_file": case.source.path,
        "source_line": case.line,
        "case_format": case.format,
        "definition": _json(case.definition()),
        "files": _json({file.name: file.digest for file in case.files}),
    }


def _json(value: Mapping[str, Any]) -> str | None:
    return _ENCODER.encode(value) if value else None


def _valid(text: str | None) -> str | None:
    """Arrow refuses lone surrogates, which an exception's message can hold."""
    return text and text.encode(errors="replace").decode()


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=str)
