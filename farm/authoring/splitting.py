"""The func and perf halves of a mixed file, line for line as they were written."""

import re
from itertools import pairwise
from pathlib import Path

from farm.cases.model import Kind, Source
from farm.errors import FarmError
from farm.files.table import WORKBOOK_SUFFIXES, read_table
from farm.files.text import read_text
from farm.formats.atb import reader


def split(path: Path) -> dict[Kind, str]:
    """Returns the text of each kind that has rows.

    A comment goes with the row below it, and the header goes to both.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise FarmError(f"{path}: only text can be split; save the sheet as CSV")
    table = read_table(path, reader.is_header, "ATB's columns (CaseName, OpName, OpParam, ...)")
    cases = list(reader.read_cases(table, Source(str(path), path.name), tensor_files=False))
    if not cases:
        raise FarmError(f"{path}: there are no rows to split")
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", read_text(path))
    if not lines[-1].endswith(("\r", "\n")):
        lines[-1] += "\r\n" if lines[0].endswith("\r\n") else "\n"
    starts = [_with_comments(lines, case.line - 1) for case in cases]
    halves = {case.kind: lines[: starts[0]] for case in cases}
    for case, (start, end) in zip(cases, pairwise([*starts, len(lines)]), strict=True):
        halves[case.kind] += lines[start:end]
    return {kind: "".join(halves[kind]) for kind in Kind if kind in halves}


def _with_comments(lines: list[str], start: int) -> int:
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return start
