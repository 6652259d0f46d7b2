"""ATB's case files: CSV rows with OpName, OpParam and ExpectedError."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.cases.model import Case, Locate, Source
from farm.files.table import Table
from farm.formats.atb import baselines, reader
from farm.formats.atb.case import AtbCase
from farm.formats.atb.options import AtbOptions
from farm.formats.atb.row import parse_row
from farm.formats.base import FORMATS, Corpus, Review, TableFormat
from farm.operators.status import Stage
from farm.outcome import Outcome
from farm.settings import Settings
from farm.socs import Soc

if TYPE_CHECKING:
    from farm.execution.context import Context
    from farm.formats.variants import Variants


class AtbFormat(TableFormat[AtbCase]):
    options = AtbOptions
    header = "ATB's columns (CaseName, OpName, OpParam, ...)"
    row_signs = (r'\wOperation\w{0,40}[" ]*[|,;\t][" ]*[{|,;\t]', r"(?i)float|bf16|int\d|bool")
    result_column = "casepassed"

    def is_header(self, keys: set[str]) -> bool:
        return baselines.TIME_COLUMN in keys or reader.is_header(keys)

    def read_table(self, table: Table, source: Source, settings: Settings) -> Corpus:
        if baselines.TIME_COLUMN in table.keys:
            return Corpus(baseline_files=[table.path])
        return Corpus([*reader.read_cases(table, source, not settings.ignore_tensor_files)])

    def restore(
        self, definition: Mapping[str, Any], source: Source, line: int, locate: Locate
    ) -> Case:
        return parse_row(definition, source, line, locate)

    def review(self, corpus: Corpus, settings: Settings) -> Review | None:
        if settings.provider != "atb":
            return None
        beside = baselines.beside({Path(case.source.path) for case in corpus.cases})
        files = {path.resolve(): path for path in (*corpus.baseline_files, *beside)}
        recorded = baselines.Baselines(files.values(), corpus.cases)
        return partial(recorded.apply, limit=AtbOptions.of(settings).baseline_limit)

    def variants(self, case: AtbCase, soc: Soc) -> Variants[Any] | None:
        from farm.formats.atb.variants import AtbVariants

        return AtbVariants(case, soc) if case.expected.reaches(Stage.EXECUTE) else None

    def open(self, context: Context) -> None:
        from farm.formats.atb import checkout

        checkout.of(context)

    def run(self, case: AtbCase, context: Context) -> Outcome:
        from farm.formats.atb.workload import run_row

        return run_row(case, context)


FORMATS.add(AtbCase.format, AtbFormat())
