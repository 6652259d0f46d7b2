"""ATK's case files: JSON arrays of calls to one aclnn API."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.cases.model import Case, CaseFile, Kind, Locate, Source
from farm.errors import FarmError
from farm.formats.atk import reader
from farm.formats.atk.case import AtkCase
from farm.formats.atk.options import AtkOptions
from farm.formats.atk.parsing import parse_case
from farm.formats.atk.variants import AtkVariants
from farm.formats.base import FORMATS, CasePath, Corpus, Format
from farm.outcome import Outcome
from farm.settings import Settings
from farm.socs import Soc

if TYPE_CHECKING:
    from farm.execution.context import Context
    from farm.execution.workload import Workload


class AtkFormat(Format[AtkCase]):
    options = AtkOptions

    def claims(self, path: Path) -> bool:
        return path.suffix.lower() == ".json" and path.is_file() and reader.is_atk(path)

    def read(self, offered: CasePath, settings: Settings) -> Corpus:
        return Corpus(reader.read_cases(offered.path, offered.source, settings))

    def restore(
        self, definition: Mapping[str, Any], source: Source, line: int, locate: Locate
    ) -> Case:
        executor = None
        if name := definition.get("executor"):
            try:
                executor = CaseFile.of(name, locate(name))
            except OSError as error:
                raise FarmError(f"{error.filename}: {error.strerror}") from error
        kind = Kind(definition.get("kind", Kind.FUNC))
        return parse_case(definition, source, line, kind=kind, executor=executor)

    def variants(self, case: AtkCase, soc: Soc) -> AtkVariants:
        return AtkVariants(case, soc)

    def workload(self, case: AtkCase, context: Context) -> Workload:
        from farm.formats.atk.workload import AtkWorkload

        return AtkWorkload(case, context)

    def run(self, case: AtkCase, context: Context) -> Outcome:
        from farm.formats.atk import workload

        return workload.run(case, context)


FORMATS.add(AtkCase.format, AtkFormat())
