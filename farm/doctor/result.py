"""What came of checking one assumption."""

from dataclasses import dataclass

from farm.enums import StrEnum


class CheckStatus(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class CheckResult:
    check: str
    assumption: str
    verdict: CheckStatus
    found: str
    log: str = ""
    """What the process printed meanwhile."""
