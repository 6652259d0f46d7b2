"""Everything that is read and checked before Ray starts."""

import hashlib
import logging
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

from farm import limits, secret_values, versions
from farm.cases.model import Case, CaseFile
from farm.devices.base import DEVICES
from farm.errors import FarmError, Incomplete
from farm.execution.building.source import BuildFailed
from farm.files.plugins import plugin_files
from farm.files.text import read_bytes
from farm.formats.base import FORMATS, Review
from farm.job import withholding
from farm.job.gathering import gather
from farm.job.model import Job
from farm.precision import methods
from farm.store.control import cancellation
from farm.store.layout import Store
from farm.store.runs import Run, State, new_run_id
from farm.store.writer import RunWriter, check_writable
from farm.sweep.building import build_for, build_of_run, note_build
from farm.sweep.resuming import check_unchanged

log = logging.getLogger(__name__)

_RENEWED_ON_RESUME = ("job", "labels", "cases_digest", "plugins", "artifacts")


@dataclass(frozen=True)
class Prepared:
    """It serves one sweep."""

    job: Job
    store: Store
    run: Run
    cases: list[Case]
    plugins: list[CaseFile]
    reviews: dict[str, Review]
    """By the name of a format."""
    writer: RunWriter | None = None
    """It is set if the run is in the store already, as one that has begun."""
    artifacts: CaseFile | None = None
    """The archive of the build under test, if the job has a `source`."""


@contextmanager
def beginning(job: Job, store: Store, resumed: Run | None = None) -> Iterator[Prepared]:
    """Prepares a sweep that is in the store from its first moment. The block runs it.

    A driver that is stopped while it starts thus leaves an incomplete run, and the run before
    cannot pass for the latest. So does a failed build. A job that is refused leaves none.
    """
    if resumed:
        with taking_up(prepare(job, store, resumed), resumed) as prepared:
            yield prepared
        return
    writer = RunWriter(store, _new_run(job))
    try:
        prepared = _prepare(job, store, writer.run)
        writer.save_run()
        yield replace(prepared, writer=writer)
    except BaseException as error:
        if not writer.has_ended:
            _end_early(writer, error)
        raise


@contextmanager
def taking_up(prepared: Prepared, before: Run | None = None) -> Iterator[Prepared]:
    """Shows a run as running while it waits for devices, so that it can be seen and cancelled.

    If it never begins, the store is left with the run as it was `before`, or else without it.
    """
    if prepared.run.state is State.COMPLETE:
        yield prepared
        return
    writer = RunWriter(prepared.store, prepared.run)
    try:
        yield replace(prepared, writer=writer)
    finally:
        if before and not writer.has_ended:
            writer.put_back(before)
        elif not writer.has_ended:
            writer.discard()


def _end_early(writer: RunWriter, error: BaseException) -> None:
    if isinstance(error, Incomplete | BuildFailed) and writer.run.cases_digest:
        writer.finish(str(error).splitlines()[0])
    elif isinstance(error, FarmError | OSError):
        writer.discard()
    else:
        writer.finish("it was stopped before it had begun")


def prepare(job: Job, store: Store, resumed: Run | None = None) -> Prepared:
    """Reads and checks a job, or what is left of the run `resumed`. Raises FarmError."""
    prepared = _prepare(job, store, _new_run(job), resumed)
    if not resumed:
        return prepared
    check_unchanged(resumed, prepared.run)
    if resumed.state is State.COMPLETE:
        log.warning("run %s is complete already, so nothing is run now", resumed.run_id)
        return replace(prepared, run=resumed)
    renewed = {name: getattr(prepared.run, name) for name in _RENEWED_ON_RESUME}
    return replace(prepared, run=resumed.model_copy(update=renewed))


def _prepare(job: Job, store: Store, run: Run, resumed: Run | None = None) -> Prepared:
    if job.device:
        DEVICES[job.device]
    check_writable(store)
    protect_secrets(job)
    plugins = checked_plugins(job)
    if not plugins:  # One may add a method, and only executors import them.
        methods.check(job.compare, job.tolerance, job.third_party is not None)
    corpus = gather(job)
    reviews = {
        name: each for name in FORMATS.names() if (each := FORMATS[name].review(corpus, job))
    }
    if not corpus.cases:
        raise Incomplete("nothing was tested: there is no row to run")
    run.cases_digest = _digest(corpus.cases)
    run.plugins = {plugin.path: plugin.digest for plugin in plugins}
    cancelled = partial(cancellation, store.folder(run.run_id))
    built = (resumed and build_of_run(store, resumed)) or build_for(job, store, cancelled)
    note_build(run, built)
    archive = built.archive if built else None
    return Prepared(job, store, run, corpus.cases, plugins, reviews, artifacts=archive)


def protect_secrets(job: Job) -> None:
    for env in (job.env, *(section.env for section in job.per_soc.values())):
        secret_values.register(env)
        withholding.keep_privately(env)
    for url in job.notify:
        secret_values.register({withholding.URL: url})


def checked_plugins(job: Job) -> list[CaseFile]:
    return [_checked_plugin(path) for path in plugin_files(job.plugins)]


def _new_run(job: Job) -> Run:
    now = datetime.now(timezone.utc)
    return Run(
        run_id=new_run_id(now),
        track=job.track,
        started_at=now,
        experiment=not job.history,
        command=shlex.join(["farm", *sys.argv[1:]]).encode(errors="replace").decode(),
        provider=job.provider,
        seed=job.seed,
        labels=job.labels,
        versions=versions.installed(),
        job=_as_json(job),
    )


def _as_json(job: Job) -> dict[str, Any]:
    return job.model_dump(mode="json", by_alias=True)


def _checked_plugin(path: Path) -> CaseFile:
    try:
        compile(read_bytes(path, limits.JOB_BYTES), path, "exec")
    except SyntaxError as error:
        raise FarmError(f"{path}:{error.lineno or 1}: not valid Python: {error.msg}") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise FarmError(f"{path}: not valid Python: {error}") from error
    return CaseFile.of(path.name, path)


def _digest(cases: Iterable[Case]) -> str:
    digest = hashlib.sha256()
    for case in cases:
        files = [file.digest for file in case.files]
        digest.update(repr((case.row_id, case.case_id, case.definition(), files)).encode())
    return digest.hexdigest()
