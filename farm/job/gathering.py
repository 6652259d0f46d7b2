"""The cases that a job names."""

import logging

from farm.errors import FarmError
from farm.formats.base import FORMATS, Corpus
from farm.formats.loading import load
from farm.job.model import Job

log = logging.getLogger(__name__)

_MOST_WARNINGS = 5


def gather(job: Job) -> Corpus:
    """Reads the job's cases and selects among them. Rows of every SoC stay."""
    described = [case for each in FORMATS.values() for case in each.cases_of_job(job, job.folder)]
    if not job.cases and not described:
        raise FarmError("nothing to sweep: name case files, folders or a job")
    corpus = load(job.cases, job)
    read = [*corpus.cases, *described]
    corpus.cases = list(job.select.apply(read))
    try:
        job.select.check(read)
    except FarmError as error:
        if corpus.cases:
            raise
        corpus.notes += [str(error)] if read else []  # It explains why there is nothing to run.

    warnings = [f"{case.where}: {warning}" for case in corpus.cases for warning in case.warnings]
    for warning in (*corpus.notes, *warnings[:_MOST_WARNINGS]):
        log.warning("%s", warning)
    if len(warnings) > _MOST_WARNINGS:
        log.warning(
            "%d more rows have warnings; `farm lint` lists them", len(warnings) - _MOST_WARNINGS
        )
    return corpus
