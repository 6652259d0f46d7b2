"""A log as a stream of lines, with a count of those that could not be used."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

LINE_CHARACTERS = 1 << 16
"""A longer line counts as unknown."""

_log = logging.getLogger(__name__)


@dataclass
class Log:
    path: Path
    cut: int = 0
    unknown: int = 0
    first_bad_line: int | None = None

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yields each line with its number. The counts start afresh."""
        self.cut, self.unknown, self.first_bad_line = 0, 0, None
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            pieces = iter(partial(file.readline, LINE_CHARACTERS), "")
            for number, line in enumerate(pieces, 1):
                if len(line) < LINE_CHARACTERS or line.endswith("\n"):
                    yield number, line
                else:
                    self.pass_over(number, cut=False)
                    any(piece.endswith("\n") for piece in pieces)  # Skips the rest of the line.

    def pass_over(self, number: int, *, cut: bool) -> None:
        self.cut += cut
        self.unknown += not cut
        self.first_bad_line = self.first_bad_line or number

    def report(self) -> None:
        if self.first_bad_line:
            counts = f"{self.cut} cut and {self.unknown} unknown lines"
            _log.warning("%s:%d: first of %s, passed over", self.path, self.first_bad_line, counts)
