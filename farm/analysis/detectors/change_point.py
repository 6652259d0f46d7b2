"""What every detector returns."""

from dataclasses import dataclass


@dataclass(slots=True)
class ChangePoint:
    """A change within one line. Places count that line's points from 0."""

    at: int
    """The first point that was affected."""
    before: float
    after: float
    evidence: str
    margin: int = 0
    """The number of points by which `at` may be wrong."""
    recovered_at: int | None = None
    flaky: bool = False
    noise: float = 0
    """The share of their level by which the line's points vary."""

    @property
    def worse(self) -> bool:
        return self.after > self.before
