"""Drawing the stored map of where an output's wrong elements lie.

The map is the output as a matrix: `columns` is its last axis and `rows` all the others. `cells`
has a string for each band of rows, and in it a digit for each band of columns, from 0 where no
element is wrong to 9 where all are.
"""

from collections.abc import Mapping
from typing import Any

ErrorMap = Mapping[str, Any]

_MARKS = ".++++****#"
_WIDTH, _MOST_HEIGHT, _LEFT, _TOP = 640, 320, 76, 44


def to_text(error_map: ErrorMap) -> str:
    cells, last_column = error_map["cells"], str(int(error_map["columns"]) - 1)
    firsts = [str(first) for first in _first_rows(error_map)]
    margin, width = len(firsts[-1]), len(cells[0])
    ruler = "0" if last_column == "0" else "0 " + last_column.rjust(width - 2)
    lines = [_caption(error_map), f"{'':{margin}} {ruler}"]
    for first, band in zip(firsts, cells, strict=True):
        lines.append(f"{first:>{margin}} {''.join(_MARKS[int(digit)] for digit in band)}")
    return "\n".join([*lines, "wrong: . none   + up to half   * most   # all"])


def to_svg(error_map: ErrorMap) -> str:
    """Returns one `<svg>` element, fit to be a file or part of a page. It holds numbers only."""
    cells = error_map["cells"]
    step_x = min(_WIDTH // len(cells[0]), 40)
    step_y = min(_MOST_HEIGHT // len(cells), 40)
    width, height = step_x * len(cells[0]), step_y * len(cells)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" font-family="sans-serif" '
        f'font-size="12" width="{_LEFT + _WIDTH + 12}" height="{_TOP + height + 12}" '
        f'viewBox="0 0 {_LEFT + _WIDTH + 12} {_TOP + height + 12}">',
        f"<title>{_caption(error_map)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        _label(_LEFT, 16, _caption(error_map), "start"),
        _label(_LEFT, _TOP - 6, "0", "start"),
        _label(_LEFT + width, _TOP - 6, str(int(error_map["columns"]) - 1), "end"),
        f'<rect x="{_LEFT}" y="{_TOP}" width="{width}" height="{height}" fill="#eef2f6"/>',
    ]
    for row, (first, band) in enumerate(zip(_first_rows(error_map), cells, strict=True)):
        top = _TOP + row * step_y
        parts.append(_label(_LEFT - 6, top + 12, str(first), "end"))
        parts += [
            f'<rect x="{_LEFT + column * step_x}" y="{top}" width="{step_x}" height="{step_y}" '
            f'fill="#c62828" fill-opacity="{0.28 + 0.08 * int(digit):.2f}"/>'
            for column, digit in enumerate(band)
            if digit != "0"
        ]
    return "".join([*parts, "</svg>"])


def _caption(error_map: ErrorMap) -> str:
    shape = [int(length) for length in error_map["shape"]]
    rows, columns = int(error_map["rows"]), int(error_map["columns"])
    view = "" if shape == [rows, columns] else f" as {rows} x {columns}"
    return f"{shape}{view}: {int(error_map['wrong']):,} off by more than rounding"


def _first_rows(error_map: ErrorMap) -> list[int]:
    bands = len(error_map["cells"])
    return [-(-band * int(error_map["rows"]) // bands) for band in range(bands)]


def _label(x: int, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="#333">{text}</text>'
