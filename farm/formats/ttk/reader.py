"""A TTK case file: one case for every row, readable or not."""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

from farm.cases import identity
from farm.cases.model import Case, InvalidCase, Source
from farm.errors import BadCell, FarmError
from farm.files.table import Record, Table, column_key
from farm.formats.ttk import columns, older
from farm.formats.ttk.row import parse_row

_BY_KEY = {column_key(column): column for column in (*columns.ALL, *older.COLUMNS)}
_SUBJECTS = {"apiname", "opname"}
_SHAPES = {"tensorviewshapes", "inputshapes", column_key(older.SHAPES)}


def is_header(keys: set[str]) -> bool:
    return sum(bool(keys & sign) for sign in (_SUBJECTS, _SHAPES, {"testcasename"})) >= 2


def read_cases(table: Table, source: Source, tensor_files: bool = True) -> Iterator[Case]:
    reader = _TtkReader(table, source, tensor_files)
    return (reader.case(record, number) for number, record in enumerate(table.records, start=1))


class _TtkReader:
    def __init__(self, table: Table, source: Source, tensor_files: bool) -> None:
        if not _SUBJECTS.intersection(table.keys):
            raise FarmError(f"{table.path}: the header lacks api_name or op_name")
        self._columns = tuple(_BY_KEY.get(column_key(name), name) for name in table.columns)
        self._source = source
        self._folder = table.path.parent
        self._overrides = {} if tensor_files else dict.fromkeys(columns.FILES, "")
        # Real files have many columns of their own, so only a likely slip is worth a warning.
        unused = [column for column in columns.ALL if column not in self._columns]
        self._slips = {
            name: f"the column {name} is ignored; TTK's is called {meant}"
            for name in self._columns
            if name not in columns.ALL and older.SHAPES not in self._columns
            for meant in difflib.get_close_matches(name.lower(), unused, n=1, cutoff=0.85)
        }

    def case(self, record: Record, number: int) -> Case:
        cells = dict(zip_longest(self._columns, record.cells[: len(self._columns)], fillvalue=""))
        cells["testcase_name"] = cells.get("testcase_name") or f"auto_testcase_name_{number}"
        try:
            record.check_size(self._columns)
            self._check_width(record.cells)
            case = parse_row(
                older.modernised(cells) | self._overrides,
                self._source,
                record.line,
                lambda name: self._folder / name.replace("\\", "/"),
            )
        except BadCell as error:
            kept = {column: cell[:1000] for column, cell in cells.items() if cell}
            return InvalidCase(
                source=self._source,
                line=record.line,
                case_id=identity.case_id("invalid", {**kept, "testcase_name": "", "remark": ""}),
                name=kept["testcase_name"],
                op=kept.get("api_name") or kept.get("op_name", ""),
                problem=str(error),
                cells=kept,
            )
        slips = [warning for name, warning in self._slips.items() if cells[name]]
        return replace(case, warnings=(*case.warnings, *slips)) if slips else case

    def _check_width(self, cells: list[str]) -> None:
        """Cells may be missing at the end, and a closing remark may hold unquoted commas."""
        width = len(self._columns)
        if any(cells[width:]) and self._columns[-1] != "remark":
            raise BadCell(
                self._columns[-1],
                f"the row has {len(cells)} fields and the header {width}; "
                "a cell that holds a comma needs double quotes",
            )
