"""How much of a run's rows the farm supports and agrees with, by operator."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.errors import FarmError
from farm.files.atomic import write_text
from farm.files.text import read_text
from farm.outcome import Status

COLUMNS = ("op", "target_soc", "status", "expected_error")
"""What `tally` reads of a result."""

_TOTAL = "all"
_MARKERS = re.compile(r"(?<=<!-- table -->).*?(?=<!-- /table -->)", re.DOTALL)


@dataclass
class Support:
    op: str
    target_soc: str
    rows: int = 0
    """The number of rows that were not skipped."""
    supported: int = 0
    positives: int = 0
    positives_passed: int = 0
    negatives: int = 0
    negatives_exact: int = 0

    def count(self, status: str, expected_error: str | None) -> None:
        """An unreadable row counts as a positive that did not pass."""
        self.rows += 1
        if status == Status.UNSUPPORTED:
            return
        self.supported += 1
        if expected_error is None or expected_error.endswith("NO_ERROR"):
            self.positives += 1
            self.positives_passed += status == Status.PASSED
        else:
            self.negatives += 1
            self.negatives_exact += status == Status.PASSED


def tally(results: Iterable[Mapping[str, Any]]) -> list[Support]:
    """Counts the rows by operator and target SoC, and then adds each SoC's total."""
    found: dict[tuple[str, str], Support] = {}
    for result in results:
        if result["status"] != Status.SKIPPED:
            for op in (result["op"] or "", _TOTAL):
                key = op, result["target_soc"] or ""
                support = found.setdefault(key, Support(*key))
                support.count(result["status"], result["expected_error"])
    return sorted(found.values(), key=lambda s: (s.op == _TOTAL, s.op, s.target_soc))


def write_markdown(table: Iterable[Support], page: Path) -> None:
    """Replaces what stands between the page's two markers."""
    text, replaced = _MARKERS.subn(lambda _: f"\n{_markdown(table)}\n", read_text(page), count=1)
    if not replaced:
        raise FarmError(f"{page}: has no <!-- table --> followed by <!-- /table -->")
    write_text(page, text)


def _markdown(table: Iterable[Support]) -> str:
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for s in table:
        positives = f"{s.positives_passed} / {s.positives}" if s.positives else ""
        negatives = f"{s.negatives_exact} / {s.negatives}" if s.negatives else ""
        cells[s.op][s.target_soc] = f"{s.rows} | {s.supported} | {positives} | {negatives}"
    socs = list(cells.get(_TOTAL, {}))
    heads = [f"{soc} rows | supported | positives passing | negatives exact" for soc in socs]
    lines = [["Operator", *heads], ["---", *["--: | --: | --: | --:"] * len(socs)]]
    for op, by_soc in cells.items():
        name = "**All**" if op == _TOTAL else re.sub(r"Operation$|\W", "", op)
        lines.append([name, *(by_soc.get(soc, " | | | ") for soc in socs)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
