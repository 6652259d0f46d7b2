"""The build that a sweep tests."""

from collections.abc import Callable

from farm.cases.model import CaseFile
from farm.errors import FarmError
from farm.execution.building.source import ARCHIVE, Builder, Built
from farm.job.model import Job
from farm.store.layout import Store
from farm.store.runs import Run


def build_for(job: Job, store: Store, stopped: Callable[[], object] = bool) -> Built | None:
    """Builds the job's commit, or else its working tree. A job without a `source` has no build."""
    if job.source is None:
        if job.commit:
            raise FarmError(
                "--commit needs a job with a `source`, which says how to build it; "
                "to name a build that exists already, use --label commit=..."
            )
        return None
    builder = Builder(job.source)
    return builder.build(builder.revision(job.commit, left_out=[store.root]), stopped)


def build_of_run(store: Store, run: Run) -> Built | None:
    """Returns the very artifacts that a run has tested, whatever has become of its repository."""
    if not run.artifacts:
        return None
    blob, commit = store.blob(run.artifacts), run.labels.get("commit", "")
    if not blob.is_file():
        raise FarmError(
            f"the store has no copy of the build of run {run.run_id}; "
            f"`farm run JOB --commit {commit}` builds and tests it again"
        )
    return Built(commit, CaseFile(ARCHIVE, str(blob.absolute()), run.artifacts))


def note_build(run: Run, built: Built | None) -> None:
    if built:
        run.labels = run.labels | {"commit": built.commit}
        run.artifacts = built.archive.digest
