"""PTO-ISA tests as jobs, and the logs of CANN's cycle-accurate (CA) model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.cases.model import Case, CaseFile, Locate, Source
from farm.execution.building import snapshot
from farm.fields import OneOrMore
from farm.formats.base import FORMATS, Format
from farm.formats.simulator.job import SimulatorCase, SimulatorJob
from farm.outcome import Outcome
from farm.settings import FormatOptions, Settings

if TYPE_CHECKING:
    from farm.execution.context import Context


class SimulatorOptions(FormatOptions):
    simulator: OneOrMore[SimulatorJob] = ()


class SimulatorFormat(Format[SimulatorCase]):
    options = SimulatorOptions

    def cases_of_job(self, settings: Settings, folder: Path) -> Iterator[Case]:
        for number, entry in enumerate(SimulatorOptions.of(settings).simulator, start=1):
            yield from entry.cases(Source(str(folder), f"simulator.{number}"), folder)

    def restore(
        self, definition: Mapping[str, Any], source: Source, line: int, locate: Locate
    ) -> Case:
        job = SimulatorJob.model_validate(definition["job"])
        sources = CaseFile.of(snapshot.NAME, locate(snapshot.NAME))
        return SimulatorCase.of(job, definition["gtest"], source, line, sources)

    def run(self, case: SimulatorCase, context: Context) -> Outcome:
        from farm.formats.simulator.running import run

        return run(case, context)


FORMATS.add(SimulatorCase.format, SimulatorFormat())
