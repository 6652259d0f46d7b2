"""A file's cells by column, read so that a bad one is named with its line."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import TypeVar

from farm.errors import BadCell, FarmError
from farm.files.table import Record, Table, column_key
from farm.store.importing import spelling

T = TypeVar("T")


class Sheet:
    def __init__(self, table: Table, required: Collection[str]) -> None:
        self.path = table.path
        self.names = table.columns
        self.lines: list[int] = []
        self._in_order: list[list[str]] = [[] for _ in table.keys]
        self._columns = dict(zip(table.keys, self._in_order, strict=True))
        if missing := [name for name in required if not self.has(name)]:
            raise FarmError(f"{self.path}: the header lacks {', '.join(missing)}")
        fewest = 1 + max(table.keys.index(column_key(name)) for name in required)
        texts: dict[str, str] = {}
        for record in table.records:
            self.lines.append(record.line)
            for column, cell in zip(self._in_order, self._fitted(record, fewest), strict=False):
                column.append(texts.setdefault(cell, cell))  # Most cells repeat another.

    def _fitted(self, record: Record, fewest: int) -> list[str]:
        cells, width = record.cells, len(self.names)
        try:
            record.check_size(self.names)
        except BadCell as error:
            raise FarmError(f"{self.path}:{record.line}: {error}") from error
        if len(cells) < fewest or any(cells[width:]):
            raise FarmError(
                f"{self.path}:{record.line}: the row has {len(cells)} fields and the header {width}"
            )
        return cells + [""] * (width - len(cells))

    def has(self, name: str) -> bool:
        return column_key(name) in self._columns

    def texts(self, name: str) -> list[str]:
        """A column that the file lacks is empty."""
        return self._columns.get(column_key(name)) or [""] * len(self.lines)

    def table(self) -> Table:
        """Returns the file as a table, for the readers of case files."""
        rows = map(list, zip(*self._in_order, strict=True))
        return Table(self.path, self.names, map(Record, self.lines, rows))

    def read(self, name: str, parse: Callable[[str], T]) -> list[T]:
        return self._settled(name, lambda text, _: parse(text), [""])

    def numbers(self, name: str, parse: Callable[[str, str], T], mark: str | None) -> list[T]:
        """`parse` is given the decimal mark: `mark`, or the one that fits the whole column."""
        commas = any("," in text for text in self.texts(name))
        marks = [mark] if mark else spelling.DECIMAL_MARKS if commas else ["."]
        return self._settled(name, parse, marks, "--decimal-mark")

    def moments(self, name: str, order: str | None) -> list[datetime]:
        orders = [order] if order else spelling.DATE_ORDERS
        return self._settled(name, spelling.moment, orders, "--date-order")

    def refusal(self, row: int, cause: str) -> FarmError:
        return FarmError(f"{self.path}:{self.lines[row]}: {cause}")

    def _settled(
        self, name: str, parse: Callable[[str, str], T], ways: Sequence[str], option: str = ""
    ) -> list[T]:
        """Reads the column in each of the `ways` that can read all of it. They must agree."""
        texts = self.texts(name)

        def refusal(text: str, cause: str) -> FarmError:
            shown = f"{text[:60]!r} " if text else ""
            return self.refusal(texts.index(text), f"{name}: {shown}{cause}")

        readings = [_reading(dict.fromkeys(texts), parse, way) for way in ways]
        (values, faults), *others = sorted(readings, key=lambda reading: len(reading[1]))
        if faults:
            raise refusal(*next(iter(faults.items())))
        for other in (values for values, faults in others if not faults):
            for text, value in values.items():
                if other[text] != value:
                    raise refusal(text, f"is {value} or {other[text]}; {option} says which")
        return [values[text] for text in texts]


def _reading(
    texts: Collection[str], parse: Callable[[str, str], T], way: str
) -> tuple[dict[str, T], dict[str, str]]:
    """Returns the value of each text that can be read this way, and the fault of each that
    cannot.
    """
    values, faults = {}, {}
    for text in texts:
        try:
            values[text] = parse(text, way)
        except ValueError as error:
            faults[text] = str(error)
    return values, faults
