"""Figures as the dashboard and the summaries word them."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import Protocol

from farm.analysis.changes import Change
from farm.analysis.report import Report


def percent(share: float | None) -> str:
    """Rounds down, so that it shows 100% only when every case passed."""
    return "none" if share is None else f"{math.floor(share * 1000 + 1e-9) / 10:g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


class Placed(Protocol):
    @property
    def soc(self) -> str: ...
    @property
    def target_soc(self) -> str: ...


def place(of: Placed) -> str:
    """Names the SoC and the target, when a result comes from other hardware than its rows were
    written for.
    """
    return of.soc if of.target_soc in (of.soc, "") else f"{of.soc} for {of.target_soc}"


def caveats(report: Report) -> Iterator[str]:
    """Says what a run's verdict does not cover."""
    if report.disturbed:
        yield (
            f"Something else used the device during {counted(report.disturbed, 'timing')}, "
            "which history and speedups leave out"
        )
    if report.run.experiment:
        yield "The run is an experiment, so it was not compared with its track's history"


def movement(change: Change) -> str:
    return str(change).replace("->", "→").replace(" us ", " µs ")
