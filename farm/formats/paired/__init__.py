"""Batches that run other cases on several builds, on one device. No file holds such a case."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from farm.cases.model import Case, Locate, Source
from farm.errors import FarmError
from farm.formats.base import FORMATS, Format
from farm.formats.paired.batch import PairedBatch
from farm.outcome import Outcome

if TYPE_CHECKING:
    from farm.execution.context import Context


class PairedFormat(Format[PairedBatch]):
    def restore(
        self, definition: Mapping[str, Any], source: Source, line: int, locate: Locate
    ) -> Case:
        raise FarmError("a batch is never stored; the cases in it are")

    def run(self, case: PairedBatch, context: Context) -> Outcome:
        from farm.formats.paired.running import run_batch

        return run_batch(case, context)


FORMATS.add(PairedBatch.format, PairedFormat())
