"""The data behind the list of cases, and behind the page of each result."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from farm.analysis.changes import Change, ChangeState
from farm.analysis.history import Series
from farm.analysis.unreadable_rows import with_former_ids
from farm.outcome import NOT_RUN, Status
from farm.reporting.dashboard.groups import is_regression
from farm.reporting.dashboard.past import Past
from farm.reporting.dashboard.rendering import finite, packed, packed_json, packed_table
from farm.reporting.wording import moment, movement, place
from farm.store.schema import Record

LISTED = (
    *(*Series._fields, "run_id", "row_id", "case_name", "op", "kind", "dtype", "shapes", "status"),
    *("reason", "diagnosis", "flaky", "error_ratio", "latency_us", "cycles", "speedup"),
)
DETAILED = (
    *("params", "known_failure", "judged_by", "comparison", "timing_method", "baseline"),
    *("chip", "device_id", "details", "log", "roofline_share", "bound"),
)

FAILING = [status.value for status in Status if status not in (Status.PASSED, *NOT_RUN)]

BLOCK_ROWS = 500
"""A result's page unpacks only the block that holds it."""

_POINTS_BEFORE, _POINTS_AFTER = 60, 30
"""How much of its history a result shows. Its own point is among the first."""

_LOG_CHARACTERS = 4000


def in_order(results: pa.Table) -> pa.Table:
    return results.sort_by([(name, "ascending") for name in ("op", "case_name", "soc")])


def pack_list(results: pa.Table, past: Past, regressions: Collection[Change]) -> dict[str, str]:
    """`regressions` are those by which the rows are marked."""
    marking = set(regressions)
    series = _series(results, past)
    changes = [past.changes.get(each, ()) for each in series]
    columns = {name: results[name].to_pylist() for name in LISTED}
    columns["place"] = [place(each) for each in series]
    columns["regressed"] = [
        of and tuple(sorted({change.kind for change in of if change in marking})) for of in changes
    ]
    columns["flapping"] = [any(c.state is ChangeState.FLAKY for c in of) for of in changes]
    columns["groups"] = [" ".join(change.group for change in of) for of in changes]
    return {"cases": packed_table(columns)}


def pack_details(results: pa.Table, past: Past) -> dict[str, str]:
    """Packs what the page of each result adds to its row of the list."""
    series = _series(results, past)
    runs: list[npt.NDArray[Any]] = [np.empty(0, np.uint32)]
    values, total, blocks = [np.empty(0, np.float32)], 0, {}
    for start in range(0, len(results), BLOCK_ROWS):
        rows = results.select([*DETAILED, "run_id"]).slice(start, BLOCK_ROWS).to_pylist()
        for row, each in zip(rows, series[start:], strict=False):
            row |= _details(row, past.changes.get(each, []), past) | {"lines": []}
            own = past.places.get(row.pop("run_id"), len(past.runs))
            for line in past.lines.get(each, ()):
                end = int(line.runs.searchsorted(own, "right"))
                span = slice(max(end - _POINTS_BEFORE, 0), end + _POINTS_AFTER)
                runs.append(line.runs[span])
                values.append(line.values[span])
                row["lines"].append((line.unit, line.basis, total, total := total + len(runs[-1])))
                if line.unit is None and line.runs[-1] > own:
                    row["newest"] = {"run": int(line.runs[-1]), "value": int(line.values[-1])}
        blocks[f"details-{start // BLOCK_ROWS}"] = packed_json(rows)
    return blocks | {
        "point-runs": packed(np.concatenate(runs).astype("<u4").tobytes()),
        "point-values": packed(np.concatenate(values).astype("<f4").tobytes()),
    }


def _series(results: pa.Table, past: Past) -> list[Series]:
    table = with_former_ids(results.select(Series._fields), past.former_ids)
    columns = (column.fill_null("").to_pylist() for column in table.columns)
    return [Series(*key) for key in zip(*columns, strict=True)]


def _details(row: Record, changes: Sequence[Change], past: Past) -> Record:
    return {
        "details": json.loads(row["details"] or "{}", parse_constant=str),
        "roofline_share": finite(row["roofline_share"]),
        "log": row["log"] and row["log"][-_LOG_CHARACTERS:],
        "changes": [
            {
                "kind": change.kind,
                "state": change.state,
                "unit": change.unit,
                "run_id": change.run_id,
                "group": change.group if is_regression(change) else None,
                "since": moment(change.started_at),
                "movement": movement(change),
                "note": change.note or "; ".join(change.suspects),
                "bisection": next(
                    ({"track": r.track, "id": r.id} for r, _ in past.bisected.first_bad(change)),
                    None,
                ),
            }
            for change in changes
        ],
    }
