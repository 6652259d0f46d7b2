"""The data behind the table of cases, and behind each case's page."""

import json
from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.changes import Change
from farm.analysis.history import STATUSES, Series
from farm.analysis.regressions import series_of
from farm.outcome import NOT_RUN, Status
from farm.reporting.dashboard.past import Past
from farm.reporting.dashboard.rendering import packed_json
from farm.reporting.wording import moment, movement, place
from farm.store.schema import Record

_LISTED = (
    *(*Series._fields, "row_id", "case_name", "op", "kind", "dtype", "shapes", "status"),
    *("reason", "diagnosis", "flaky", "error_ratio", "latency_us", "cycles", "speedup"),
)
_DETAILED = (
    *("params", "known_failure", "judged_by", "comparison", "timing_method", "baseline"),
    *("chip", "device_id", "run_id", "details", "log"),
)
COLUMNS = (*_LISTED, *_DETAILED)

FAILING = [status.value for status in Status if status not in (Status.PASSED, *NOT_RUN)]

_BLOCK_ROWS = 500
"""A case's page unpacks only the block that holds it."""

_LOG_CHARACTERS = 4000


def pack(results: pa.Table, past: Past) -> tuple[dict[str, Any], dict[str, str]]:
    """Returns the table's columns, and the blocks of details by name."""
    changes = defaultdict(list)
    for change in past.track_changes.changes:
        changes[series_of(change)].append(change)
    results = results.sort_by([(name, "ascending") for name in ("op", "case_name", "soc")])
    keys = zip(*(results[name].fill_null("").to_pylist() for name in Series._fields), strict=True)
    series = [Series(*key) for key in keys]

    columns = {name: _finite(results[name]).to_pylist() for name in _LISTED}
    columns["place"] = [place(each) for each in series]
    columns["regressed"] = [
        " ".join(sorted({change.kind for change in changes.get(each, ()) if change.is_open}))
        for each in series
    ]
    columns["groups"] = [" ".join(c.group for c in changes.get(each, ())) for each in series]
    blocks: dict[str, str] = {}
    for start in range(0, len(results), _BLOCK_ROWS):
        rows = results.select(_DETAILED).slice(start, _BLOCK_ROWS).to_pylist()
        blocks[f"details-{len(blocks)}"] = packed_json(
            [
                _details(row, changes.get(each, [])) | {"lines": past.lines.get(each, [])}
                for row, each in zip(rows, series[start : start + _BLOCK_ROWS], strict=True)
            ]
        )
    table = {
        "cases": {name: _coded(values) for name, values in columns.items()},
        "block_rows": _BLOCK_ROWS,
        "statuses": STATUSES,
        "failing": FAILING,
    }
    return table, blocks


def _finite(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """JSON has no NaN or Inf."""
    floating = pa.types.is_floating(column.type)
    return pc.if_else(pc.is_finite(column), column, None) if floating else column


def _coded(values: list[Any]) -> dict[str, list[Any]]:
    """Most columns have few distinct values."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return {"values": list(codes), "codes": [codes[value] for value in values]}


def _details(row: Record, changes: list[Change]) -> Record:
    return row | {
        "details": json.loads(row["details"] or "{}", parse_constant=str),
        "log": row["log"] and row["log"][-_LOG_CHARACTERS:],
        "changes": [
            {
                "kind": change.kind,
                "state": change.state,
                "unit": change.unit,
                "run_id": change.run_id,
                "since": moment(change.started_at),
                "movement": movement(change),
                "note": change.note or "; ".join(change.suspects),
            }
            for change in changes
        ],
    }
