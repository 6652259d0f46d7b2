"""Markdown that is short enough for a comment, and in which users' text stays text."""

import re
from collections.abc import Iterator, Sequence

from farm.files.escaping import printable

_ROWS = 20
_CELL_CHARACTERS = 160


def table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield f"### {title}\n"
        for row in (headings, ["---"] * len(headings), *rows[:_ROWS]):
            yield f"| {' | '.join(row)} |"
        yield f"\nAnd {len(rows) - _ROWS:,} more.\n" if len(rows) > _ROWS else ""


def code(text: str | None) -> str:
    """Returns users' text as a code span, where it can be no link, image, mention or HTML."""
    text = " ".join(printable(text or "").split())
    if len(text) > _CELL_CHARACTERS:
        text = f"{text[:_CELL_CHARACTERS]}…"
    # A bar ends a table's cell even inside a span. Parsers differ on a backslash before one.
    text = text.replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else text and f"`{text}`"
