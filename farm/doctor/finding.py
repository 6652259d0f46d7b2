"""What came of checking one assumption."""

from dataclasses import dataclass

from farm.enums import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    check: str
    assumption: str
    verdict: Verdict
    found: str
    log: str = ""
    """What the process printed meanwhile."""
