"""One result for each case, where several rows of a run compute the same case."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import pyarrow as pa

from farm.analysis.history import STATUSES
from farm.measures import MEASURES, measure_columns
from farm.outcome import Status
from farm.store.schema import Record

_COLUMNS = (
    *("case_id", "case_name", "op", "dtype", "source_file", "source_line", "started_at"),
    *("soc", "target_soc", "provider", "device", "status", "known_failure", "disturbed"),
)


def case_columns() -> list[str]:
    """Returns the columns that `per_case` needs."""
    return list(dict.fromkeys([*_COLUMNS, *measure_columns()]))


def per_case(results: pa.Table, key: Sequence[str]) -> dict[tuple[str, ...], Record]:
    """Keeps each case's worst status and error, and the median of each other measure."""
    order = [(name, "ascending") for name in ("source_file", "source_line", "op", "case_name")]
    groups = defaultdict(list)
    for row in results.select(case_columns()).sort_by(order).to_pylist():
        groups[tuple(row[name] for name in key)].append(row)
    return {case: _merged(rows) for case, rows in groups.items()}


def _merged(rows: Sequence[Record]) -> Record:
    merged = dict(max(rows, key=lambda row: STATUSES.index(row["status"])))
    for measure in MEASURES.values():
        name = measure.column
        if measure.is_error:
            merged[name] = max((row[name] for row in rows if row[name] is not None), default=None)
        else:
            values = [row[name] for row in rows if (row[name] or 0) > 0 and not row["disturbed"]]
            merged[name] = median(values) if values and merged["status"] == Status.PASSED else None
    return merged
