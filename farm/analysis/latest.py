"""One result for each case, where rows repeat a case or several runs hold it."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import pyarrow as pa

from farm.analysis.history import STATUSES
from farm.outcome import Status
from farm.store.schema import Record

COLUMNS = (
    *("case_id", "case_name", "op", "dtype", "source_file", "source_line", "started_at"),
    *("soc", "target_soc", "provider", "device", "chip", "status", "known_failure"),
    *("error_ratio", "error_basis", "latency_us", "timing_method", "disturbed", "cycles"),
)


def latest_by(results: pa.Table, key: Sequence[str]) -> dict[tuple[str, ...], Record]:
    """Of each case's latest run: the worst status and error, and the median latency.

    Only what passed, undisturbed, has a latency or a cycle count.
    """
    newest = results.group_by(list(key)).aggregate([("started_at", "max")])
    newest = newest.rename_columns({"started_at_max": "started_at"})
    results = results.select(COLUMNS).join(newest, [*key, "started_at"], join_type="left semi")
    order = [(name, "ascending") for name in ("source_file", "source_line", "op", "case_name")]
    groups = defaultdict(list)
    for row in results.sort_by(order).to_pylist():
        groups[tuple(row[name] for name in key)].append(row)
    return {case: _collapsed(rows) for case, rows in groups.items()}


def _collapsed(rows: Sequence[Record]) -> Record:
    worst = max(rows, key=lambda row: STATUSES.index(row["status"]))
    errors = [row["error_ratio"] for row in rows if row["error_ratio"] is not None]
    collapsed = worst | {"error_ratio": max(errors, default=None)}
    for measure in ("latency_us", "cycles"):
        values = [row[measure] for row in rows if (row[measure] or 0) > 0 and not row["disturbed"]]
        collapsed[measure] = median(values) if values and worst["status"] == Status.PASSED else None
    return collapsed
