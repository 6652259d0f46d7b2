"""Reading `kernel_details.csv`, in which torch_npu's profiler lists every launch."""

import csv
import math
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from pathlib import Path

from farm.profilers.base import Launch, NoProfile

MARKER_LENGTH = 11_587
"""The marker kernel negates this many elements. No case is likely to do the same."""

_NEEDED = ("Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", "Input Shapes")
_PIPE = re.compile(r"(ai[cv]_\w+)_ratio")


def read_launches(path: Path) -> list[Launch | None]:
    """Returns the launches in the order of their starts, with None for each marker."""
    rows = []
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.reader(file)
            header = [name.strip() for name in next(reader, [])]
            if missing := [name for name in _NEEDED if name not in header]:
                raise NoProfile(f"{path.name} has no column {missing[0]}")
            for cells in filter(any, reader):
                where = f"{path.name}:{reader.line_num}"
                if len(cells) != len(header):
                    raise NoProfile(f"{where}: {len(cells)} cells under {len(header)} columns")
                row = dict(zip(header, map(str.strip, cells), strict=True))
                if (start := _number(row["Start Time(us)"])) is None:
                    raise NoProfile(f"{where}: the start time is not a number")
                rows.append((start, _launch(row)))
    except (OSError, csv.Error) as error:
        raise NoProfile(f"{path.name} cannot be read: {error}") from error
    return [launch for _, launch in sorted(rows, key=lambda row: row[0])]


def _launch(row: Mapping[str, str]) -> Launch | None:
    if row["Type"] == "Neg" and row["Input Shapes"].strip('"') == str(MARKER_LENGTH):
        return None
    pipes = {
        match[1]: float(share)
        for column, cell in row.items()
        if (match := _PIPE.fullmatch(column)) and (share := _number(cell)) is not None
    }
    us = _number(row["Duration(us)"])
    return Launch(
        row["Name"], row["Accelerator Core"], math.nan if us is None else float(us), pipes
    )


def _number(cell: str) -> Decimal | None:
    """Any number may be `N/A`. A float would lose the last digits of a time since 1970."""
    try:
        number = Decimal(cell)
    except InvalidOperation:
        return None
    return number if number.is_finite() and number >= 0 else None
