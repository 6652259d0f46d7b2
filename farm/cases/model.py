"""What the scheduler, the store and the reports know of a case, whatever its format."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from farm.enums import StrEnum
from farm.socs import Soc


class Kind(StrEnum):
    FUNC = "func"
    PERF = "perf"


@dataclass(frozen=True, slots=True)
class Source:
    """The file that a case came from."""

    path: str
    label: str
    """The same wherever the sweep is started from, so row ids are built on it."""
    sheet: str = ""
    """Set for the sheets of a workbook that follow its first table."""


@dataclass(frozen=True, slots=True)
class CaseFile:
    """A file that a case reads. It travels to nodes, and into the store, by its digest."""

    name: str
    """As the case refers to it."""
    path: str
    digest: str

    @classmethod
    def of(cls, name: str, path: Path) -> CaseFile:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        return cls(name, str(path.absolute()), digest.hexdigest())


Locate = Callable[[str], Path]
"""Finds a file from the name that a case gives it."""


class Tags(NamedTuple):
    """What a row says of its purpose. A job can select rows by these."""

    test_type: str = "Function"
    level: str | None = None
    model: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Case:
    """One row, parsed and frozen. Each format has a subclass."""

    format: ClassVar[str]
    """The name of its Format. It is stored with each result."""

    source: Source
    line: int
    part: str = ""
    """Tells apart the cases that one line gives rise to."""
    case_id: str
    name: str
    op: str
    kind: Kind = Kind.FUNC
    files: tuple[CaseFile, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def row_id(self) -> str:
        return f"{self.source.label}:{self.line}{self.part and '#'}{self.part}"

    @property
    def where(self) -> str:
        sheet = self.source.sheet and f"[{self.source.sheet}]"
        return f"{self.source.path}{sheet}:{self.line}"

    def definition(self) -> Mapping[str, Any]:
        """JSON from which its format builds this case again. For a CSV row, its cells."""
        raise NotImplementedError

    @property
    def tags(self) -> Tags:
        return Tags()

    def applies_to(self, soc: Soc) -> bool:
        return True

    @property
    def soc(self) -> Soc | None:
        """Its only target, for a case that is tied to one whichever SoCs are swept."""
        return None

    @property
    def dtype(self) -> str | None:
        """The first input's, by which reports group."""
        return None

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Of the inputs."""
        return ()

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def params(self) -> Mapping[str, Any]:
        return {}

    @property
    def expected_error(self) -> str | None:
        return None

    @property
    def provider(self) -> str | None:
        """What is under test, for a case that settles this itself."""
        return None

    @property
    def ranks(self) -> int:
        """How many devices of one node it needs at once."""
        return 1

    @property
    def on_host(self) -> bool:
        """It takes a CPU slot, whichever device the sweep uses."""
        return False

    @property
    def isolated(self) -> bool:
        """It needs an executor that runs nothing else, before or after."""
        return False

    @property
    def time_limit(self) -> float | None:
        """Seconds, where the sweep's timeout for one case does not apply."""
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class InvalidCase(Case):
    """A row that cannot be read. It still gets a result."""

    format: ClassVar[str] = "invalid"

    problem: str
    """The column and the cause."""
    cells: Mapping[str, str]
    stated_tags: Tags = field(default_factory=Tags)

    @property
    def tags(self) -> Tags:
        return self.stated_tags

    def definition(self) -> Mapping[str, Any]:
        return self.cells
