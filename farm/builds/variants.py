"""The builds that an experiment holds against each other: commits, or other settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from farm.cases.identity import case_id
from farm.cases.model import CaseFile
from farm.errors import FarmError
from farm.execution.building.repository import Revision
from farm.execution.building.source import Builder, Built
from farm.formats.paired.batch import Side
from farm.job.model import Job
from farm.job.reading import assemble
from farm.socs import Soc
from farm.store.layout import Store
from farm.sweep.building import build_for
from farm.sweep.preparation import checked_plugins

_OF_A_BUILD = ("setup", "env", "per_soc", "provider", "plugins", "source", "commit")
"""The settings in which two builds may differ."""
_HARMLESS = ("folder", "labels", "track", "priority")


@dataclass(frozen=True)
class Variant:
    job: Job
    plugins: tuple[CaseFile, ...]
    built: Built | None = None

    @cached_property
    def key(self) -> str:
        """Is equal for builds that cannot differ, such as those before and after a comment."""
        settings = self.job.model_dump(mode="json", include={"setup", "env", "per_soc", "provider"})
        digests = [file.digest for file in (*self.plugins, self.archive) if file]
        return case_id(settings, digests)

    @property
    def archive(self) -> CaseFile | None:
        return self.built.archive if self.built else None

    def side(self, soc: Soc) -> Side:
        return Side(self.job.environment(soc), self.archive, self.job.settings(), self.plugins)

    def at(self, builder: Builder, revision: Revision, stopped: Callable[[], object]) -> "Variant":
        """Returns the same job with the build of a revision. Raises BuildFailed."""
        job = self.job.model_copy(update={"commit": None if revision.edits else revision.commit})
        return replace(self, job=job, built=builder.build(revision, stopped))


def builder_of(job: Job) -> Builder:
    if job.source is None:
        raise FarmError("the job has no `source`, which says how to build a commit")
    return Builder(job.source)


def of_job_file(job: Job, path: Path, store: Store) -> Variant:
    """Returns the job with the settings of another file laid over it."""
    before = job.model_dump(exclude_unset=True, by_alias=True)
    other = assemble([path], {}, before)
    old, new = (each.model_dump(by_alias=True) for each in (job, other))
    for name in old:
        if name not in (*_OF_A_BUILD, *_HARMLESS) and old[name] != new[name]:
            raise FarmError(
                f"{path}: both builds must have the same `{name}`; "
                f"a build's file may set {', '.join(_OF_A_BUILD)}"
            )
    other = other.model_copy(update={name: getattr(job, name) for name in _HARMLESS})
    return Variant(other, tuple(checked_plugins(other)), build_for(other, store))
