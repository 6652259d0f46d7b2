"""The cells of an Excel workbook, as text."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl

from farm import limits
from farm.errors import FarmError, describe
from farm.files.text import read_bytes

_MOST_CELLS = limits.FILE_BYTES // 16
"""The most cells in one sheet.

Blanks count, since one far cell takes few bytes and brings thousands of them.
"""


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Returns each sheet by name, as rows that end at their last cell."""
    data = io.BytesIO(read_bytes(path))
    try:
        if sum(part.file_size for part in zipfile.ZipFile(data).infolist()) > limits.FILE_BYTES:
            raise FarmError(
                f"{path}: unpacks to more than the limit of {limits.FILE_BYTES >> 20} MiB"
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They concern styles, which are not read.
            book = openpyxl.load_workbook(data, read_only=True, data_only=True)
            return {sheet.title: list(_rows(path, sheet)) for sheet in book.worksheets}
    except FarmError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise.
        raise FarmError(f"{path}: not a readable workbook ({describe(error)})") from error


def _rows(path: Path, sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some writers state too small a size, which would hide rows.
    room = _MOST_CELLS
    for row in sheet:
        room -= len(row) + 8
        if room < 0:
            raise FarmError(f"{path}: a sheet spans more than the limit of {_MOST_CELLS:,} cells")
        yield [_text(cell) for cell in row]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, int) and abs(value) >= 1000 and "#,#" in cell.number_format:
        # Typed as `512,128`. The decimal point tells a reader of shapes that this became a number.
        return str(float(value))
    return str(value).strip()
