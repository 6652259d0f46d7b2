"""A table with a header, from delimited text or a workbook."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from farm import limits
from farm.errors import BadCell, FarmError
from farm.files.text import read_text

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_DELIMITERS = "|,;\t"
_MOST_LINES_ABOVE_HEADER = 200
_MOST_LINES_IN_A_RECORD = 100
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$|##+$)")
"""A spreadsheet's `#REF!` or `####` in the first column must not make its row vanish."""

csv.field_size_limit(limits.FILE_BYTES)  # An oversized cell is refused with its row alone.

HeaderTest = Callable[[set[str]], bool]
"""Says whether a line is the header, given the `column_key` of each of its cells."""

RowTest = Callable[[str], bool]
"""Says whether the text of a line looks like a row of the table."""

_Lines = Iterator[tuple[int, list[str]]]


class NoHeader(FarmError):
    """The file is readable, but is not the kind of table that was asked for."""


@dataclass(frozen=True, slots=True)
class Record:
    line: int
    cells: list[str]
    """Trimmed. There may be more or fewer of them than columns."""

    def check_size(self, columns: tuple[str, ...]) -> None:
        if max(map(len, self.cells)) > limits.CELL_CHARACTERS:
            position = self.cells.index(max(self.cells, key=len))
            column = columns[position] if position < len(columns) else f"field {position + 1}"
            raise BadCell(column, f"longer than the limit of {limits.CELL_CHARACTERS} characters")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]
    """As the file spells them."""
    records: Iterator[Record]
    """Without comments, empty rows and repeats of the header."""
    sheet: str = ""
    """Its sheet's name, if it is not the first table of its workbook."""

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(column_key, self.columns))


def column_key(name: str) -> str:
    """A column's name without case, width, blanks, underscores or hyphens."""
    return re.sub(r"[\s_\-\ufeff]", "", unicodedata.normalize("NFKC", name)).lower()


def read_tables(
    path: Path, is_header: HeaderTest, expected: str, is_row: RowTest = lambda _: False
) -> list[Table]:
    """Returns the table of a text file, or that of each sheet that has one.

    The header may lie below a title. `expected` describes it, in case there is none. A line that
    passes `is_row` is refused if it has no header above it, because it would be lost.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from farm.files.workbook import read_sheets  # openpyxl takes a while to import.

        parts = {name: _from_sheet(rows, is_header) for name, rows in read_sheets(path).items()}
    else:
        parts = {"": _from_text(_lines(read_text(path)), is_header)}
    tables: list[Table] = []
    for sheet, (above, lines) in parts.items():
        for number, text in enumerate(above, start=1):
            if not _COMMENT.match(text.lstrip('" ')) and is_row(text[: limits.CELL_CHARACTERS]):
                where = f"{path}{sheet and f'[{sheet}]'}:{number}"
                raise FarmError(f"{where}: this row has no header above it; expected {expected}")
        if first := next(lines, None):
            tables.append(_table(path, sheet if tables else "", first, lines))
    if not tables:
        raise NoHeader(f"{path}: no header found; expected {expected}")
    return tables


def read_table(path: Path, is_header: HeaderTest, expected: str) -> Table:
    """Reads a file that must hold a single table."""
    table, *others = read_tables(path, is_header, expected)
    if others:
        raise FarmError(f"{path}: the sheet {others[0].sheet!r} holds a second table; keep one")
    return table


def _table(path: Path, sheet: str, first: tuple[int, list[str]], lines: _Lines) -> Table:
    line, header = first
    while not header[-1]:
        header.pop()
    keys = [column_key(name) for name in header]
    if repeated := [
        name for name, key in zip(header, keys, strict=True) if key and keys.count(key) > 1
    ]:
        raise FarmError(f"{path}:{line}: the header has the column {repeated[0]} twice")
    records = (
        Record(line, cells)
        for line, cells in lines
        if _holds_data(cells) and cells[: len(header)] != header
    )
    return Table(path, tuple(header), records, sheet)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _from_sheet(rows: list[list[str]], is_header: HeaderTest) -> tuple[list[str], _Lines]:
    """Returns the text above the header, and the lines from the header on."""
    top = rows[:_MOST_LINES_ABOVE_HEADER]
    above = ["\t".join(cells) for cells in top]
    for index, header in enumerate(top):
        if _heads(header, is_header):
            padded = (cells + [""] * (len(header) - len(cells)) for cells in rows[index:])
            return above[:index], enumerate(padded, start=index + 1)
    return above, iter(())


def _from_text(lines: list[str], is_header: HeaderTest) -> tuple[list[str], _Lines]:
    """Returns the text above the header, and the lines from the header on."""
    top = lines[:_MOST_LINES_ABOVE_HEADER]
    for index, line in enumerate(top):
        for delimiter in _DELIMITERS:
            header = _split(line[: limits.CELL_CHARACTERS], delimiter)
            if _heads(header, is_header):
                return top[:index], _split_all(lines, index, delimiter, len(header))
    return top, iter(())


def _heads(cells: list[str], is_header: HeaderTest) -> bool:
    return _holds_data(cells) and is_header(set(map(column_key, cells)))


def _holds_data(cells: list[str]) -> bool:
    """A rule of `#` signs alone on its line is a comment like any other."""
    if cells and cells[0].startswith("#"):
        return not _COMMENT.match(cells[0]) and any(cells[1:])
    return any(cells)


def _split_all(lines: list[str], index: int, delimiter: str, width: int) -> _Lines:
    while index < len(lines):
        if not lines[index].strip(f" {delimiter}"):  # A CSV reader for each would take long.
            index += 1
            continue
        raw = next(csv.reader([f"{lines[index]}\n"], delimiter=delimiter, skipinitialspace=True))
        cells, used = [cell.strip() for cell in raw], 1
        if raw and raw[-1].endswith("\n") and not _COMMENT.match(cells[0]):  # A quote is open.
            following = lines[index : index + _MOST_LINES_IN_A_RECORD]
            cells, used = _wrapped(following, delimiter, width) or (cells, 1)
        yield index + 1, cells
        index += used


def _wrapped(lines: list[str], delimiter: str, width: int) -> tuple[list[str], int] | None:
    """A record with a line break inside a quoted cell, and how many lines it takes.

    A stray quote looks the same but would swallow the rows below it. So the quote must close,
    the record must be as wide as the header, and no line within may be a whole row by itself.
    """
    reader = csv.reader(
        (f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        cells = [cell.strip() for cell in next(reader)]
    except csv.Error:
        return None
    swallowed = any(
        len(_split(line, delimiter)) >= width for line in lines[1 : reader.line_num - 1]
    )
    return (cells, reader.line_num) if len(cells) == width and not swallowed else None


def _split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
