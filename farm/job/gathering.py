"""The cases that a job names."""

import logging
from collections.abc import Sequence

from farm.cases import loading
from farm.cases.model import Source
from farm.cases.ttk.case import TtkCase, as_perf
from farm.custom.job import CustomOperatorJob
from farm.errors import FarmError
from farm.job.model import Job
from farm.simulator.job import SimulatorJob

log = logging.getLogger(__name__)

_MOST_WARNINGS = 5


def gather(job: Job) -> loading.Corpus:
    """Reads and selects. Rows of every SoC stay."""
    sections: dict[str, Sequence[SimulatorJob | CustomOperatorJob]] = {
        "simulator": job.simulator,
        "custom_operators": job.custom_operators,
    }
    if not job.cases and not any(sections.values()):
        raise FarmError("nothing to sweep: name case files, folders or a job")
    corpus = loading.load(job.cases, tensor_files=not job.ignore_tensor_files)
    for key, entries in sections.items():
        for number, entry in enumerate(entries, start=1):
            corpus.cases += entry.cases(Source(str(job.folder), f"{key}.{number}"), job.folder)
    if job.perf:
        corpus.cases = [as_perf(c) if isinstance(c, TtkCase) else c for c in corpus.cases]
    corpus.cases = list(job.select.apply(corpus.cases))

    warnings = [f"{case.where}: {warning}" for case in corpus.cases for warning in case.warnings]
    for warning in (*corpus.notes, *warnings[:_MOST_WARNINGS]):
        log.warning("%s", warning)
    if len(warnings) > _MOST_WARNINGS:
        log.warning(
            "%d more rows have warnings; `farm lint` lists them", len(warnings) - _MOST_WARNINGS
        )
    return corpus
