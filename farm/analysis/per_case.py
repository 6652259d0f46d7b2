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
    *("reason", "roofline_share"),
)


def case_columns() -> list[str]:
    """Returns the columns that `per_case` needs."""
    return list(dict.fromkeys([*_COLUMNS, *measure_columns()]))


def per_case(results: pa.Table, key: Sequence[str]) -> dict[tuple[str, ...], Record]:
    """Keeps each case's worst status and error, and the median of each other measure.

    `disturbed` then names the measures of which a disturbed value was left out.
    """
    order = [(name, "ascending") for name in ("source_file", "source_line", "op", "case_name")]
    groups = defaultdict(list)
    for row in results.select(case_columns()).sort_by(order).to_pylist():
        groups[tuple(row[name] for name in key)].append(row)
    return {case: _merged(rows) for case, rows in groups.items()}


def _merged(rows: Sequence[Record]) -> Record:
    merged = dict(max(rows, key=lambda row: STATUSES.index(row["status"])))
    # A row that is only timed is `skipped`. The speed of a wrong result means nothing.
    sound = merged["status"] in (Status.PASSED, Status.SKIPPED)
    merged["disturbed"] = []
    for measure in MEASURES.values():
        name = measure.column
        if measure.is_error:
            merged[name] = max((row[name] for row in rows if row[name] is not None), default=None)
        else:
            measured = [row for row in rows if sound and (row[name] or 0) > 0]
            values = [row[name] for row in measured if not row["disturbed"]]
            merged[name] = median(values) if values else None
            merged["disturbed"] += [measure.name] * (len(values) < len(measured))
    shares = [row["roofline_share"] for row in rows if sound and not row["disturbed"]]
    merged["roofline_share"] = median(filter(None, shares)) if any(shares) else None
    return merged
