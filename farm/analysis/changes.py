"""One change in one case's history."""

from dataclasses import dataclass
from datetime import datetime

from farm.enums import StrEnum
from farm.measures import MEASURES, Measure


class ChangeKind(StrEnum):
    STATUS = "status"
    PRECISION = "precision"
    LATENCY = "latency"
    """This is the kind of every measure of speed."""

    @classmethod
    def of(cls, measure: Measure | None) -> "ChangeKind":
        return cls.STATUS if measure is None else cls.PRECISION if measure.is_error else cls.LATENCY


class ChangeState(StrEnum):
    OPEN = "open"
    RECOVERED = "recovered"
    ACCEPTED = "accepted"
    LAPSED = "lapsed"
    """The case never recovered, but it is no longer run this way."""
    FLAKY = "flaky"
    IMPROVEMENT = "improvement"


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    state: ChangeState
    case_name: str
    op: str
    case_id: str
    soc: str
    target_soc: str
    provider: str
    track: str
    run_id: str
    started_at: datetime
    """`run_id` and `started_at` are those of the first run that was affected."""
    before: float | str
    after: float | str
    latest: float | str
    unit: str | None
    """The unit of the measure that changed. A status has none."""
    evidence: str
    """This is `step`, `creep`, `flapping`, or `confirmed` by a second measurement in the same
    sweep.
    """
    group: str
    suspects: tuple[str, ...]
    """Each names something that differed from the run before."""
    good_since: datetime
    """The start of the earlier results that show what was normal."""
    latest_at: datetime
    """The start of the run that gave `latest`."""
    error_ratio: float | None = None
    """The error of the latest result, if that result did not pass."""
    closed_at: datetime | None = None
    note: str | None = None
    accepted_by: str | None = None
    owners: tuple[str, ...] = ()
    """They are those that the case had in its latest run."""
    first_bad_commit: str | None = None
    """The full hash that a bisection has found. `suspects` then starts with it."""

    @property
    def is_open(self) -> bool:
        return self.state is ChangeState.OPEN

    @property
    def measure(self) -> Measure | None:
        return next((each for each in MEASURES.values() if each.unit == self.unit), None)

    def __str__(self) -> str:
        return movement(self.before, self.after, self.unit)


def movement(before: float | str | None, after: float | str | None, unit: str | None) -> str:
    """Words a change, as in `120 -> 150 us (+25.0%)`."""
    if not (isinstance(before, int | float) and isinstance(after, int | float)):
        return f"{before or 'absent'} -> {after or 'absent'}"
    if unit == "error_ratio":
        return f"error ratio {before:.3g} -> {after:.3g}"
    old, new = (f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" for value in (before, after))
    return f"{old} -> {new} {unit} ({after / before - 1:+.1%})"
