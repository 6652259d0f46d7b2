"""TTK's case files. The farm runs torch's e2e rows itself, and hands the others to TTK."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.cases.model import Case, Kind, Locate, Source
from farm.errors import Unsupported
from farm.files.table import Table
from farm.formats.base import FORMATS, Corpus, TableFormat
from farm.formats.ttk import plugin_files, reader
from farm.formats.ttk.case import ACLNN_PROVIDER, TtkCase, as_perf, without_ttk
from farm.formats.ttk.options import TtkOptions
from farm.formats.ttk.row import parse_row
from farm.formats.ttk.variants import TtkVariants
from farm.outcome import Outcome, Status
from farm.settings import Settings
from farm.socs import Soc

if TYPE_CHECKING:
    from farm.execution.context import Context
    from farm.execution.workload import Workload


class TtkFormat(TableFormat[TtkCase]):
    options = TtkOptions
    header = "TTK's (testcase_name, ...)"
    row_signs = (
        r"[(\[] ?[(\[] ?-?\d",
        r"""[(\[] ?['"]{0,2}(b?float|u?int|bool|complex|fp\d|bf16)""",
    )
    result_column = "precisionstatus"

    def is_header(self, keys: set[str]) -> bool:
        return reader.is_header(keys)

    def read_table(self, table: Table, source: Source, settings: Settings) -> Corpus:
        cases = reader.read_cases(table, source, not settings.ignore_tensor_files)
        if ACLNN_PROVIDER in settings.providers:
            cases = map(without_ttk, cases)
        return Corpus(list(map(as_perf, cases) if settings.perf else cases))

    def restore(
        self, definition: Mapping[str, Any], source: Source, line: int, locate: Locate
    ) -> Case:
        case: Case = parse_row(definition, source, line, locate)
        case = without_ttk(case) if definition.get("runner") else case
        return as_perf(case) if definition.get("kind") == Kind.PERF else case

    def variants(self, case: TtkCase, soc: Soc) -> TtkVariants:
        return TtkVariants(case, soc)

    def owns_plugin(self, path: Path) -> bool:
        return plugin_files.names_served(path) is not None

    def run(self, case: TtkCase, context: Context) -> Outcome:
        from farm.formats.ttk import delegation

        if not case.enabled:
            return Outcome(Status.SKIPPED, "is_enabled is False")
        if case.multi_device:
            raise Unsupported("device_ids: the farm runs a TTK row on one device")
        return delegation.run(case, context) if case.provider else super().run(case, context)

    def workload(self, case: TtkCase, context: Context) -> Workload:
        from farm.formats.ttk.workload import TtkWorkload

        return TtkWorkload(case, context)


FORMATS.add(TtkCase.format, TtkFormat())
