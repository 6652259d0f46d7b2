"""Choosing among stored results, by the criteria that choose among the rows of files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from farm.cases.model import Case, Kind, Source
from farm.formats.restore import restore_case
from farm.job.selection import Selection

COLUMNS = (
    *("case_id", "case_name", "op", "kind", "row_id", "source_file", "source_line"),
    *("case_format", "definition", "files"),
)


def selected_ids(
    selection: Selection, runs: Sequence[list[dict[str, Any]]], blob: Callable[[str], Path]
) -> set[str]:
    """Returns the ids of the cases that are selected in any of the runs. Raises FarmError."""
    in_full = selection.test_type or selection.level or selection.model or selection.ranks
    cases = [
        [
            restore_case(blob, row) if in_full and row["case_format"] != "invalid" else _bare(row)
            for row in sorted(rows, key=lambda row: row["source_line"] or 0)
        ]
        for rows in runs
    ]
    selection.check([case for of_run in cases for case in of_run])
    return {case.case_id for of_run in cases for case in selection.apply(of_run)}


def _bare(row: dict[str, Any]) -> Case:
    return Case(
        source=Source(row["source_file"], row["source_file"]),
        line=row["source_line"],
        case_id=row["case_id"],
        name=row["case_name"],
        op=row["op"],
        kind=Kind(row["kind"]),
    )
