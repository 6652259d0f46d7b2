"""Fitting a table into a width, without cutting a name, an id or a number in two."""

from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

Rows = Sequence[Sequence[str]]

_GAP = 3
_SENTENCE = 14
"""Text that is longer than this may wrap, but no narrower."""
_LONGEST_WORD = 60
"""A longer word, such as a path or JSON, may be cut."""


def wrapped(text: str, width: int) -> str:
    return _rendered(Text(text), width)


def laid_out(columns: Sequence[str], rows: Rows, numeric: Sequence[bool], width: int) -> str:
    """Tries a whole table, then one without the columns that never vary, and then blocks."""
    every = range(len(columns))
    if table := _table(columns, rows, numeric, every, width):
        return _rendered(table, width)
    varying = [n for n in every if len({row[n] for row in rows}) > 1] or list(every)
    same = [f"{columns[n]}: {rows[0][n]}" for n in every if n not in varying and rows[0][n]]
    table = _table(columns, rows, numeric, varying, width) or _blocks(columns, rows, varying)
    return "\n".join(filter(None, [wrapped("; ".join(same), width), _rendered(table, width)]))


def _table(
    columns: Sequence[str], rows: Rows, numeric: Sequence[bool], kept: Sequence[int], width: int
) -> Table | None:
    cells = {n: {row[n] for row in rows} for n in kept}
    most = {n: max(map(_widest_line, [columns[n], *cells[n]])) for n in kept}
    room = width - _GAP * (len(kept) - 1)
    widths = {n: max(map(_least_width, [*columns[n].split("_"), *cells[n]])) for n in kept}
    if sum(widths.values()) > room and rows:
        return None
    # The columns that need the least to be whole get it first.
    for n in sorted(kept, key=lambda n: most[n] - widths[n]):
        widths[n] = min(most[n], widths[n] + max(room - sum(widths.values()), 0))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for n in kept:
        head = columns[n] if cell_len(columns[n]) <= widths[n] else columns[n].replace("_", " ")
        side: JustifyMethod = "right" if numeric[n] else "left"
        table.add_column(Text(head), justify=side, overflow="fold", max_width=widths[n])
    for row in rows:
        table.add_row(*(Text(row[n]) for n in kept))
    return table


def _blocks(columns: Sequence[str], rows: Rows, kept: Sequence[int]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(overflow="fold")
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row("", "")
        for n in (n for n in kept if row[n]):
            table.add_row(Text(columns[n]), Text(row[n]))
    return table


def _widest_line(text: str) -> int:
    return max(map(cell_len, text.expandtabs().split("\n")))


def _least_width(text: str) -> int:
    words = (length for length in map(cell_len, text.split()) if length <= _LONGEST_WORD)
    return max(min(_widest_line(text), _SENTENCE), *words, 1)


def _rendered(content: RenderableType, width: int) -> str:
    console = Console(width=width)
    with console.capture() as capture:
        console.print(content)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())
