"""What every detector returns."""

from dataclasses import dataclass


@dataclass(slots=True)
class ChangePoint:
    """A change within one line. Places count that line's points from 0."""

    at: int
    """The first point affected."""
    before: float
    after: float
    evidence: str
    doubt: int = 0
    """By how many points `at` may be off."""
    recovered_at: int | None = None
    flaky: bool = False

    @property
    def worse(self) -> bool:
        return self.after > self.before
