"""An Excel workbook of the results."""

import math
from datetime import datetime
from itertools import count, islice
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from farm.analysis.report import Report
from farm.reporting.results import COLUMNS, results
from farm.reporting.xml_text import xml_text

_SHEET_ROWS = 1_048_575
"""What Excel holds below a heading. More results go on to another sheet."""

_WIDTHS = {"case_name": 36, "op": 26, "shapes": 22, "reason": 48, "source_file": 36}


def write(report: Report, path: Path) -> None:
    book = Workbook(write_only=True)
    records = results(report)
    for page in count(1):
        sheet = _new_sheet(book, "Results" if page == 1 else f"Results {page}")
        rows = 0
        for record in islice(records, _SHEET_ROWS):
            sheet.append([_cell(sheet, value) for value in record.values()])
            rows += 1
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(COLUMNS))}{rows + 1}"
        if rows < _SHEET_ROWS:
            break
    book.save(path)


def _new_sheet(book: Workbook, title: str) -> Any:
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "B2"
    headings = [WriteOnlyCell(sheet, name) for name in COLUMNS]
    for number, (name, cell) in enumerate(zip(COLUMNS, headings, strict=True), start=1):
        cell.font = Font(bold=True)
        sheet.column_dimensions[get_column_letter(number)].width = _WIDTHS.get(name, 19)
    sheet.append(headings)
    return sheet


def _cell(sheet: Any, value: object) -> object:
    if isinstance(value, str):
        cell = WriteOnlyCell(sheet, xml_text(value))
        cell.data_type = "s"  # Or `=A1` would be a formula, and `#N/A` an error.
        return cell
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)  # Excel has no time zones. This is UTC.
    return None if isinstance(value, float) and not math.isfinite(value) else value
