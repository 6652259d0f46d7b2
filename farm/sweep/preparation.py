"""Everything that is read and checked before Ray starts."""

import hashlib
import shlex
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from farm import limits, versions
from farm.cases.atb import baselines
from farm.cases.model import Case, CaseFile
from farm.errors import FarmError
from farm.files.text import read_bytes
from farm.job.gathering import gather
from farm.job.model import Job
from farm.precision import methods
from farm.store.runs import Run, new_run_id


@dataclass(frozen=True)
class Prepared:
    job: Job
    cases: list[Case]
    plugins: list[CaseFile]
    baselines: baselines.Baselines

    def new_run(self) -> Run:
        now = datetime.now(timezone.utc)
        return Run(
            run_id=new_run_id(now),
            track=self.job.track,
            started_at=now,
            command=shlex.join(["farm", *sys.argv[1:]]).encode(errors="replace").decode(),
            provider=self.job.provider,
            seed=self.job.seed,
            labels=self.job.labels,
            versions=versions.installed(),
            job=self.job.model_dump(mode="json", by_alias=True),
            cases_digest=_digest(self.cases),
            plugins={plugin.path: plugin.digest for plugin in self.plugins},
        )


def prepare(job: Job) -> Prepared:
    plugins = [_checked_plugin(path) for path in _plugin_files(job.plugins)]
    if not plugins:  # One may add a method, and only executors import them.
        methods.check(job.compare, job.tolerance, job.third_party is not None)
    corpus = gather(job)
    recorded = []
    if job.provider == "atb":
        beside = baselines.beside({Path(case.source.path) for case in corpus.cases})
        recorded = list(
            {path.resolve(): path for path in (*corpus.baseline_files, *beside)}.values()
        )
    return Prepared(job, corpus.cases, plugins, baselines.Baselines(recorded, corpus.cases))


def _plugin_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in dict.fromkeys(paths):
        files = sorted(path.rglob("[!._]*.py")) if path.is_dir() else [path]
        if not files:
            raise FarmError(f"{path}: holds no Python file to use as a plugin")
        yield from files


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
