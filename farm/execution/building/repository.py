"""A git repository that the farm reads and never writes to."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from farm.errors import FarmError
from farm.process.command import Finished, run_command
from farm.versions import DIRTY, short

_GIT_S = 600
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
"""A git hook sets these. They would point the commands for a private copy at the user's own."""
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: tuple[str, ...]
    author: str
    subject: str


@dataclass(frozen=True)
class Revision:
    """A commit, and the files of the working tree that replace its own."""

    commit: str
    edits: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.commit + DIRTY * bool(self.edits)


def detached_environment() -> dict[str, str]:
    """Returns this process's variables, without those that tie git to one repository."""
    return {name: value for name, value in os.environ.items() if name not in _LOCATION_VARIABLES}


class Repository:
    def __init__(self, folder: Path) -> None:
        """`folder` may lie anywhere in a checkout. Raises FarmError if it lies in none."""
        if not shutil.which("git"):
            raise FarmError("a job with a `source` needs git, which is not on the PATH")
        found = _git(folder, "rev-parse", "--is-bare-repository", "--show-prefix")
        if found.code != 0:
            raise FarmError(f"source.repo: {folder} is no git repository: {found.last_line}")
        bare, prefix = found.output.split("\n")[:2]
        self._bare = bare == "true"
        self.folder = folder
        self.prefix = Path(prefix)
        """Where `folder` lies below the top of the checkout."""
        self.top = folder.resolve().parents[len(self.prefix.parts) - 1] if prefix else folder

    def resolve(self, revision: str) -> Revision:
        """Takes whatever git takes for a commit, such as a branch, a tag or `HEAD~3`."""
        name = self._object(revision)
        if commit := name and self._object(f"{name}^{{commit}}"):
            return Revision(commit)
        hint = f". {_DEEPEN}" if self._shallow_ends() else ""
        raise FarmError(f"{self.folder} has no revision {revision!r}{hint}")

    def working_tree(self, left_out: Collection[Path] = ()) -> Revision:
        """Returns HEAD, with every changed or new file that git does not ignore."""
        head = self.resolve("HEAD")
        if self._bare:
            return head
        status = self._read("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        folders = [path.resolve() for path in left_out]
        edits = (entry[3:] for entry in status.split("\0") if entry)
        top = self.top.resolve()
        kept = (name for name in edits if not any(map((top / name).is_relative_to, folders)))
        return Revision(head.commit, tuple(sorted(set(kept))))

    def tree(self, commit: str) -> str:
        """Returns the hash of the commit's files."""
        return self._read("rev-parse", f"{commit}^{{tree}}").strip()

    def files(self, revision: Revision) -> list[str]:
        """Returns the paths of the revision's files, from the top of the checkout."""
        names = self._read("ls-tree", "-rz", "--name-only", revision.commit).split("\0")
        return sorted({*filter(None, names), *revision.edits})

    @contextmanager
    def extracted(self, commit: str, name: str) -> Iterator[Path]:
        """Yields a temporary copy of one of the commit's files."""
        with tempfile.TemporaryDirectory() as folder:
            # `git unpack-file` writes into the folder in which it runs.
            git_dir = self._read("rev-parse", "--absolute-git-dir").removesuffix("\n")
            command = (f"--git-dir={git_dir}", "unpack-file", f"{commit}:{name}")
            yield Path(folder, _checked(Path(folder), *command).strip())

    def commit(self, commit: str) -> Commit:
        return self._log("--max-count=1", commit)[0]

    def between(self, good: str, bad: str) -> list[Commit]:
        """Returns the commits that `bad` has and `good` lacks, parents first."""
        commits = self._log("--topo-order", "--reverse", bad, f"^{good}")
        if self._shallow_ends() & {commit.hash for commit in commits}:
            raise FarmError(
                f"{self.folder} lacks commits between {short(good)} and {short(bad)}. {_DEEPEN}"
            )
        return commits

    def changed_files(self, one: Revision, other: Revision) -> list[str]:
        """Returns the files that differ, relative to `folder`. A renamed file has both names."""
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        names = self._read("diff-tree", *options, one.commit, other.commit).split("\0")
        paths = {*filter(None, names), *one.edits, *other.edits}
        return sorted(os.path.relpath(Path("/", path), Path("/", self.prefix)) for path in paths)

    def copy(self, revision: Revision, folder: Path) -> None:
        """Makes `folder` a checkout of its own, which borrows this repository's objects."""
        _checked(self.top, "clone", "--quiet", "--shared", "--no-checkout", "--", ".", folder)
        # Git shares nothing with a shallow clone, and copies only what its branches reach.
        objects = self._git_path("objects")
        (folder / ".git/objects/info/alternates").write_text(f"{objects}\n")
        if self._shallow_ends():
            shutil.copyfile(self._git_path("shallow"), folder / ".git/shallow")
        _checked(folder, "checkout", "--quiet", "--detach", revision.commit)
        for name, commit in self._submodules(revision.commit):
            if (self.top / name / ".git").exists():
                inner = Repository(self.top / name)
                edited = name in revision.edits
                inner.copy(inner.working_tree() if edited else inner.resolve(commit), folder / name)
        for name in revision.edits:
            _replace(folder / name, self.top / name)

    def _submodules(self, commit: str) -> list[tuple[str, str]]:
        entries = (
            line.partition("\t") for line in self._read("ls-tree", "-rz", commit).split("\0")
        )
        return [
            (name, facts.split()[2])
            for facts, _, name in entries
            if facts.startswith(_SUBMODULE_MODE)
        ]

    def _object(self, revision: str) -> str | None:
        found = _git(self.top, "rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        name = found.output.strip()
        return name if found.code == 0 and name.isalnum() else None

    def _log(self, *arguments: str) -> list[Commit]:
        text = self._read("rev-list", "--format=%P%x00%aN%x00%s%x00", *arguments, "--")
        entries = re.findall(r"commit (\w+)\n([^\0]*)\0([^\0]*)\0([^\0]*)\0", text)
        return [Commit(name, tuple(parents.split()), *rest) for name, parents, *rest in entries]

    def _shallow_ends(self) -> set[str]:
        """Returns the commits whose parents a shallow clone has left out."""
        file = self._git_path("shallow")
        return set(file.read_text().split()) if file.exists() else set()

    def _git_path(self, name: str) -> Path:
        return (self.top / self._read("rev-parse", "--git-path", name).removesuffix("\n")).resolve()

    def _read(self, *arguments: str) -> str:
        return _checked(self.top, *arguments)


_DEEPEN = "It is a shallow clone; `git fetch --unshallow` gets the whole history"


def _git(folder: Path, *arguments: str | Path) -> Finished:
    # Without the variable, `git status` rewrites the index.
    env = detached_environment() | {"GIT_OPTIONAL_LOCKS": "0"}
    command: Sequence[str | Path] = ["git", "-C", folder, "-c", "core.hooksPath=/dev/null"]
    return run_command([*command, *arguments], None, _GIT_S, env, capture=True)


def _checked(folder: Path, *arguments: str | Path) -> str:
    finished = _git(folder, *arguments)
    if finished.code != 0:
        raise FarmError(f"{folder}: git {arguments[0]} failed: {finished.last_line}")
    return finished.output


def _replace(copy: Path, original: Path) -> None:
    """Gives a file of the private copy the state that it has in the working tree."""
    if copy.is_symlink() or copy.is_file():
        copy.unlink()
    if original.is_symlink() or original.is_file():
        shutil.rmtree(copy, ignore_errors=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy, follow_symlinks=False)
