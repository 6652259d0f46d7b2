"""One change in one case's history."""

from dataclasses import dataclass
from datetime import datetime

from farm.enums import StrEnum


class ChangeKind(StrEnum):
    STATUS = "status"
    PRECISION = "precision"
    LATENCY = "latency"


class ChangeState(StrEnum):
    OPEN = "open"
    RECOVERED = "recovered"
    ACCEPTED = "accepted"
    LAPSED = "lapsed"
    """It never recovered, but the case is no longer run this way."""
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
    """Both are of the first run affected."""
    before: float | str
    after: float | str
    latest: float | str
    unit: str | None
    """`us`, `cycles` or `error_ratio`. Statuses have none."""
    evidence: str
    """`step`, `creep`, `flapping`, or `confirmed` by a second measurement in the same sweep."""
    group: str
    suspects: tuple[str, ...]
    """What differed from the run before."""
    closed_at: datetime | None = None
    note: str | None = None

    @property
    def is_open(self) -> bool:
        return self.state is ChangeState.OPEN
