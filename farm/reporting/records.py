"""Records as CSV or JSON text."""

import csv
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, TextIO

from farm.files.escaping import for_spreadsheet, printable


def dump_csv(records: Iterable[Mapping[str, Any]], fields: Sequence[str], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(for_spreadsheet, fields))
    writer.writerows([_csv_cell(record[field]) for field in fields] for record in records)


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(_plain(value), indent=indent, ensure_ascii=False, default=str)


def _csv_cell(value: Any) -> object:
    plain = _plain(value)
    if isinstance(plain, list | dict):
        return to_json(plain)
    return for_spreadsheet(printable(plain) if isinstance(plain, str) else plain)


def _plain(value: Any) -> Any:
    """JSON has no dates, NaN or Inf."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.isoformat() if isinstance(value, date) else value
