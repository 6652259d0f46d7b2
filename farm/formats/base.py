"""What a format provides: it reads cases, builds stored ones again, and runs them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from farm.cases.model import Case, Locate, Source
from farm.files.table import WORKBOOK_SUFFIXES, NoHeader, Table, read_tables
from farm.outcome import Outcome
from farm.registry import Registry
from farm.settings import FormatOptions, Settings
from farm.socs import Soc

if TYPE_CHECKING:
    from farm.execution.context import Context
    from farm.execution.workload import Workload
    from farm.formats.variants import Variants

C = TypeVar("C", bound=Case)

Review = Callable[[Case, Outcome], Outcome]
"""Runs on the driver, and may change an outcome before it is stored."""


@dataclass
class Corpus:
    cases: list[Case] = field(default_factory=list)
    baseline_files: list[Path] = field(default_factory=list)
    """Files of recorded times, which hold no cases."""
    notes: list[str] = field(default_factory=list)
    """Says which files in a folder were not read, and why."""

    def add(self, other: Corpus) -> None:
        self.cases += other.cases
        self.baseline_files += other.baseline_files
        self.notes += other.notes


@dataclass
class CasePath:
    """A file or a folder that is offered to the formats."""

    path: Path
    source: Source

    @cached_property
    def tables(self) -> list[Table] | NoHeader:
        """The file's tables. They are read once, however many formats look at their headers."""
        formats = [each for each in FORMATS.values() if isinstance(each, TableFormat)]
        try:
            return read_tables(
                self.path,
                lambda keys: any(f.is_header(keys) or f.result_column in keys for f in formats),
                " or ".join(each.header for each in formats),
                lambda text: any(each.is_row(text) for each in formats),
            )
        except NoHeader as error:
            return error


class Format(ABC, Generic[C]):
    """Register an instance in FORMATS under the `format` of its cases."""

    options: ClassVar[type[FormatOptions]] = FormatOptions
    """The settings that it adds to a job."""

    def claims(self, path: Path) -> bool:
        """Whether a file or folder may be of this format. A claimed folder is not searched."""
        return False

    def read(self, offered: CasePath, settings: Settings) -> Corpus | None:
        """Reads a path that it claims. Returns None if the contents are of another kind."""
        return None

    def cases_of_job(self, settings: Settings, folder: Path) -> Iterable[Case]:
        """Returns the cases that its options describe. `folder` is the job's."""
        return ()

    @abstractmethod
    def restore(
        self, definition: Mapping[str, Any], source: Source, line: int, locate: Locate
    ) -> Case:
        """Builds a case again from what `Case.definition` returned."""

    def review(self, corpus: Corpus, settings: Settings) -> Review | None:
        return None

    def variants(self, case: C, soc: Soc) -> Variants[Any] | None:
        """Returns None for a case that cannot be shrunk or probed."""
        return None

    def owns_plugin(self, path: Path) -> bool:
        """Whether the plugin serves only this format, which loads it when a case needs it."""
        return False

    def open(self, context: Context) -> None:
        """Prepares a new executor. Raises FarmError for an option that cannot be met."""
        return

    def workload(self, case: C, context: Context) -> Workload:
        raise NotImplementedError

    def run(self, case: C, context: Context) -> Outcome:
        """Override this for a case that needs more than a trial, such as a build."""
        from farm.execution.trial import Trial

        return Trial(self.workload(case, context)).run()


class TableFormat(Format[C]):
    """A format whose files are delimited text or workbooks, and are known by their header."""

    header: ClassVar[str]
    """Describes the header, for the message about a file that has none."""
    row_signs: ClassVar[tuple[str, ...]] = ()
    """Regular expressions. A line that has them all is a row, even if its header is lost."""
    result_column: ClassVar[str | None] = None
    """The key of a column that marks the results of its own runner, which repeat the cases."""

    @abstractmethod
    def is_header(self, keys: set[str]) -> bool: ...

    @abstractmethod
    def read_table(self, table: Table, source: Source, settings: Settings) -> Corpus: ...

    def is_row(self, text: str) -> bool:
        return bool(self.row_signs) and all(re.search(sign, text) for sign in self.row_signs)

    def claims(self, path: Path) -> bool:
        return path.suffix.lower() in (".csv", ".tsv", *WORKBOOK_SUFFIXES) and not path.is_dir()

    def read(self, offered: CasePath, settings: Settings) -> Corpus | None:
        corpus = None
        for table in offered.tables if isinstance(offered.tables, list) else ():
            if self.is_header(set(table.keys)):
                source = offered.source
                if table.sheet:
                    label = f"{source.label}[{table.sheet}]"
                    source = replace(source, label=label, sheet=table.sheet)
                corpus = corpus or Corpus()
                corpus.add(self.read_table(table, source, settings))
        return corpus


FORMATS: Registry[Format[Any]] = Registry("format", "farm.formats", packages_only=True)
