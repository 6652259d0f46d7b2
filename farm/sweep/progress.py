"""How far a sweep has got: a bar on a terminal, and a line now and then in a log."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from farm.outcome import Status, tally

log = logging.getLogger(__name__)

Show = Callable[[Counter[Status], int], None]
"""Takes the results so far, and how many there will be."""

_LINE_EVERY_S = 15


@contextmanager
def showing() -> Iterator[Show]:
    with _bar() if sys.stderr.isatty() else _lines() as show:
        yield show


@contextmanager
def _bar() -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task("")
        yield lambda counts, total: bar.update(
            task, completed=counts.total(), total=total, description=tally(counts), refresh=True
        )


@contextmanager
def _lines() -> Iterator[Show]:
    due = time.monotonic() + _LINE_EVERY_S

    def show(counts: Counter[Status], total: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _LINE_EVERY_S
            log.info("%d of %d done. %s", counts.total(), total, tally(counts))

    yield show
