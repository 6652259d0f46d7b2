"""An ATB case file: one case for every row, readable or not."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from farm.cases import identity
from farm.cases.model import Case, InvalidCase, Kind, Source
from farm.errors import BadCell, FarmError
from farm.files.table import Record, Table, column_key
from farm.formats.atb.case import COLUMNS, AtbCase, tags_of
from farm.formats.atb.row import parse_row

_BY_KEY = {column_key(column): column for column in COLUMNS}
_REQUIRED = ("OpName", "OpParam", "InNum", "InDType", "InFormat", "InShape", "ExpectedError")


def is_header(keys: set[str]) -> bool:
    return len(keys & _BY_KEY.keys()) >= 5


def read_cases(table: Table, source: Source, tensor_files: bool = True) -> Iterator[Case]:
    reader = _AtbReader(table, source, tensor_files)
    return map(reader.case, table.records)


class _AtbReader:
    def __init__(self, table: Table, source: Source, tensor_files: bool) -> None:
        self._columns = tuple(_BY_KEY.get(column_key(name), name) for name in table.columns)
        self._source = source
        self._folder = table.path.parent
        self._overrides = {} if tensor_files else {"InTensorFile": "", "OutTensorFile": ""}
        if missing := [column for column in _REQUIRED if column not in self._columns]:
            raise FarmError(f"{table.path}: the header lacks {', '.join(missing)}")

    def case(self, record: Record) -> Case:
        try:
            record.check_size(self._columns)
            return self._fitted(record)
        except BadCell as error:
            cells = {k: v[:1000] for k, v in zip(self._columns, record.cells, strict=False) if v}
            return InvalidCase(
                source=self._source,
                line=record.line,
                case_id=identity.case_id("invalid", {**cells, "CaseNum": "", "CaseName": ""}),
                name=cells.get("CaseName", ""),
                op=cells.get("OpName", "").partition("_")[0],
                kind=Kind.PERF if cells.get("TestType") == "Performance" else Kind.FUNC,
                problem=str(error),
                cells=cells,
                stated_tags=tags_of(cells),
            )

    def _fitted(self, record: Record) -> AtbCase:
        width, cells = len(self._columns), record.cells
        while len(cells) > width and not cells[-1]:
            cells = cells[:-1]
        if len(cells) == width:
            return self._parse(cells, record.line)
        if len(cells) == width + 1 and (case := self._without_one_blank(cells, record.line)):
            return case
        column = self._columns[min(len(cells), width - 1)]
        raise BadCell(column, f"the row has {len(cells)} fields and the header {width}")

    def _without_one_blank(self, cells: list[str], line: int) -> AtbCase | None:
        """A widely copied template has one blank field too many.

        It is dropped if exactly one reading is then valid.
        """
        readings = []
        for shorter in {(*cells[:i], *cells[i + 1 :]) for i, cell in enumerate(cells) if not cell}:
            with suppress(BadCell):
                readings.append(self._parse(list(shorter), line))
        sound = [case for case in readings if not case.warnings] or readings
        if len(sound) != 1:
            return None
        warning = "the row has one blank field too many, which was dropped"
        return replace(sound[0], warnings=(*sound[0].warnings, warning))

    def _parse(self, cells: list[str], line: int) -> AtbCase:
        named = dict(zip(self._columns, cells, strict=True)) | self._overrides
        return parse_row(
            named, self._source, line, lambda name: self._folder / name.replace("\\", "/")
        )
