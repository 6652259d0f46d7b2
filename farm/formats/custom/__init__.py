"""Custom operators as jobs: check the environment, generate a project, build it, evaluate it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.cases.model import Case, CaseFile, Locate, Source
from farm.execution.building import snapshot
from farm.fields import OneOrMore
from farm.formats.base import FORMATS, Format
from farm.formats.custom.job import CustomOperatorJob, StageCase, Step
from farm.outcome import Outcome
from farm.settings import FormatOptions, Settings

if TYPE_CHECKING:
    from farm.execution.context import Context


class CustomOperatorOptions(FormatOptions):
    custom_operators: OneOrMore[CustomOperatorJob] = ()


class CustomOperatorFormat(Format[StageCase]):
    options = CustomOperatorOptions

    def cases_of_job(self, settings: Settings, folder: Path) -> Iterator[Case]:
        for number, entry in enumerate(
            CustomOperatorOptions.of(settings).custom_operators, start=1
        ):
            yield from entry.cases(Source(str(folder), f"custom_operators.{number}"), folder)

    def restore(
        self, definition: Mapping[str, Any], source: Source, line: int, locate: Locate
    ) -> Case:
        job = CustomOperatorJob.model_validate(definition["job"])
        sources = CaseFile.of(snapshot.NAME, locate(snapshot.NAME))
        return StageCase.of(job, Step.model_validate(definition["step"]), source, line, sources)

    def run(self, case: StageCase, context: Context) -> Outcome:
        from farm.formats.custom.stages import run

        return run(case, context)


FORMATS.add(StageCase.format, CustomOperatorFormat())
