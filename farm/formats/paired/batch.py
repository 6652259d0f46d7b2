"""Cases and the builds to run them on, as one task for one device."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from farm.cases.model import Case, CaseFile, Source
from farm.outcome import Outcome
from farm.process.environment import Environment
from farm.settings import Settings

RESULT = "batch"
"""The key of a BatchResult in the details of a batch's outcome."""

_START_S = 900
_TIMED_CALLS = 30


@dataclass(frozen=True)
class Side:
    """What a process needs in order to be one build."""

    environment: Environment
    artifacts: CaseFile | None
    settings: Settings
    plugins: tuple[CaseFile, ...]


@dataclass
class SideResult:
    rounds: list[list[Outcome]] = field(default_factory=list)
    """For each round, the outcome of each case."""
    pids: list[int] = field(default_factory=list)
    """Of the process that began each round."""
    provider: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    artifact_libraries: dict[str, list[str]] = field(default_factory=dict)
    """The hashes of the libraries among its artifacts, by name."""
    problem: str | None = None
    """Why no process could load the build. The rounds are then not complete on any side."""


BatchResult = list[SideResult]


@dataclass(frozen=True, slots=True, kw_only=True)
class PairedBatch(Case):
    """Each round gives every side a fresh process, and runs all of the cases in it."""

    format: ClassVar[str] = "paired"

    sides: tuple[Side, ...]
    cases: tuple[Case, ...]
    rounds: int
    timed: bool
    """The sides take turns at timing each case, and no output is compared."""

    @classmethod
    def of(
        cls, number: int, sides: Sequence[Side], cases: Sequence[Case], rounds: int, *, timed: bool
    ) -> "PairedBatch":
        files = [file for case in cases for file in case.files]
        files += [file for side in sides for file in (*side.plugins, side.artifacts) if file]
        return cls(
            source=Source("", cls.format),
            line=number,
            case_id=str(number),
            name=cls.format,
            op=cls.format,
            files=tuple(dict.fromkeys(files)),
            sides=tuple(sides),
            cases=tuple(cases),
            rounds=rounds,
            timed=timed,
        )

    @property
    def time_limit(self) -> float:
        """A backstop. The batch itself stops a case that takes too long."""
        calls = len(self.cases) * (_TIMED_CALLS if self.timed else 1)
        return self.rounds * sum(_START_S + calls * side.settings.timeout for side in self.sides)
