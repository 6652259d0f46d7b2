"""A job's `source`: how a commit becomes the artifacts that executors load."""

import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveFloat

from farm.cases.model import CaseFile
from farm.errors import FarmError, Incomplete
from farm.execution.building import snapshot
from farm.execution.building.cache import entry
from farm.execution.building.repository import Repository, Revision, detached_environment
from farm.fields import JobPath, OneOrMore
from farm.process.command import run_command
from farm.settings import Section
from farm.versions import short

log = logging.getLogger(__name__)

ARCHIVE = "artifacts.tar.gz"

_LOG_LINES = 20
_NO_CARDS = {"ASCEND_RT_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": ""}
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang++", "bisheng", "ccec", "nvcc")
_TOOL_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "ASCEND_HOME_PATH")


def _inside(pattern: str) -> str:
    path = Path(pattern)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{pattern!r} must be a path inside the repository, such as build/libk.so")
    return pattern


class SourceSection(Section):
    repo: JobPath = Field(default=".", validate_default=True)
    build: str = ""
    """A shell command. It is left out where the artifacts are files of the repository itself."""
    artifacts: Annotated[OneOrMore[Annotated[str, AfterValidator(_inside)]], Field(min_length=1)]
    operators: dict[str, OneOrMore[str]] = Field(default_factory=dict)
    """Patterns for the sources of each operator."""
    build_timeout: PositiveFloat = 1800
    cache: JobPath | None = None

    def operators_of(self, file: str) -> list[str]:
        """Returns the operators that a file belongs to. A pattern may also name its folder."""
        names = [file, *map(str, Path(file).parents[:-1])]
        return [
            operator
            for operator, patterns in self.operators.items()
            if any(fnmatchcase(name, str(Path(each))) for name in names for each in patterns)
        ]


class BuildFailed(FarmError):
    """The commit does not build, or its build leaves no such artifact."""


@dataclass(frozen=True)
class Built:
    commit: str
    """The full hash, which ends in `-dirty` if there were uncommitted changes."""
    archive: CaseFile
    """The artifacts as one file. Two builds with one digest are the same build."""


class Builder:
    def __init__(self, source: SourceSection) -> None:
        self.repository = Repository(source.repo)
        self._source = source

    def revision(self, name: str | None, left_out: Collection[Path] = ()) -> Revision:
        """None and `.` name the working tree, without the files in the folders `left_out`."""
        if name is None or name == ".":
            return self.repository.working_tree([*left_out, *filter(None, [self._source.cache])])
        return self.repository.resolve(name)

    def build(self, revision: Revision, stopped: Callable[[], object] = bool) -> Built:
        """Builds the revision, unless the cache has a build of the same files.

        The build is ended as soon as `stopped` returns a reason.
        """
        with entry(self._source.cache, *self._key(revision)) as kept:
            made, _ = kept.once("build", lambda: self._make(revision, kept.folder, stopped))
        return Built(revision.name, CaseFile(ARCHIVE, made["products"][0], made["digest"]))

    def _key(self, revision: Revision) -> list[Any]:
        source, repository = self._source, self.repository
        files = [repository.tree(revision.commit), *self._edits(repository, revision)]
        return [files, str(repository.prefix), source.build, source.artifacts, _tools(source.build)]

    def _edits(self, repository: Repository, revision: Revision) -> Iterator[object]:
        for name in revision.edits:
            path = repository.top / name
            yield name
            if path.is_symlink():
                yield str(path.readlink())
            elif path.is_file():
                yield CaseFile.of(name, path).digest, os.access(path, os.X_OK)
            elif (path / ".git").exists():
                inner = Repository(path)
                state = inner.working_tree()
                yield state.commit, list(self._edits(inner, state))

    def _make(
        self, revision: Revision, folder: Path, stopped: Callable[[], object]
    ) -> dict[str, Any]:
        log.info("Building %s", short(revision.name))
        copy = folder / "tree"
        shutil.rmtree(copy, ignore_errors=True)
        try:
            self.repository.copy(revision, copy)
            top = copy / self.repository.prefix
            top.mkdir(parents=True, exist_ok=True)
            if self._source.build:
                self._run(revision, top, folder / "build.log", stopped)
            archive = snapshot.pack_files(top, self._artifacts(revision, top), folder / ARCHIVE)
        finally:
            shutil.rmtree(copy, ignore_errors=True)
        return {"products": [archive.path], "digest": archive.digest}

    def _run(
        self, revision: Revision, top: Path, log_file: Path, stopped: Callable[[], object]
    ) -> None:
        env = detached_environment() | _NO_CARDS
        command, timeout = ["bash", "-ec", self._source.build], self._source.build_timeout
        finished = run_command(command, top, timeout, env, stopped=stopped)
        log_file.write_text(finished.log, encoding="utf-8")
        if finished.code is None and (reason := stopped()):
            raise Incomplete(str(reason))
        if finished.code != 0:
            end = "\n".join(f"  {line}" for line in finished.log.splitlines()[-_LOG_LINES:])
            raise BuildFailed(
                f"the build of {short(revision.name)} {finished.ending}. "
                f"Its log is {log_file}, and ends:\n{end}"
            )

    def _artifacts(self, revision: Revision, top: Path) -> Iterator[Path]:
        for pattern in self._source.artifacts:
            paths = [top / pattern] if (top / pattern).exists() else _matches(top, pattern)
            files = [file for path in paths for file in snapshot.files_below(path)]
            if not files:
                raise BuildFailed(f"the build of {short(revision.name)} left no artifact {pattern}")
            yield from files


def _matches(top: Path, pattern: str) -> list[Path]:
    try:
        return sorted(top.glob(pattern))
    except ValueError as error:
        raise FarmError(f"source.artifacts: {pattern}: {error}") from error


def _tools(command: str) -> str:
    """Describes what a build depends on besides its files: compilers, and some variables."""
    variables = {*_TOOL_VARIABLES, *re.findall(r"\$\{?(\w+)", command)} - {"PWD"}
    paths = (Path(path).resolve() for path in map(shutil.which, _COMPILERS) if path)
    compilers = [(str(path), path.stat().st_mtime_ns) for path in paths]
    return json.dumps([compilers, [(name, os.environ.get(name)) for name in sorted(variables)]])
