"""Removing runs, their dumps, and the blobs that no run needs any more."""

import json
import shutil
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from farm.errors import FarmError
from farm.store.layout import Store
from farm.store.reading import read_columns, read_each
from farm.store.runs import Run, State, UnreadableRun


class Removal(NamedTuple):
    what: str
    """`run`, `dumps` or `blob`."""
    path: Path
    run: Run | None = None

    @property
    def size(self) -> int:
        return sum(
            path.stat().st_size for path in (self.path, *self.path.rglob("*")) if path.is_file()
        )


def dumps_of(store: Store, runs: Iterable[Run]) -> list[Removal]:
    dumps = (Removal("dumps", store.folder(run.run_id).path / "artifacts", run) for run in runs)
    return [removal for removal in dumps if removal.path.exists()]


def whole(store: Store, runs: Collection[Run]) -> list[Removal]:
    """Returns the removals of these runs, and of the blobs that only they need."""
    removals = [Removal("run", store.folder(run.run_id).path, run) for run in runs]
    blobs = [store.blob(digest) for digest in sorted(_blobs_of(store, runs).digests)]
    if blobs := [blob for blob in blobs if blob.exists()]:
        going = {run.run_id for run in runs}
        staying = _blobs_of(store, [run for run in store.every_run() if run.run_id not in going])
        if staying.certain:
            removals += [
                Removal("blob", blob) for blob in blobs if blob.name not in staying.digests
            ]
    return removals


def remove(store: Store, removal: Removal) -> None:
    if removal.run and store.folder(removal.run.run_id).has_driver():
        raise FarmError(f"run {removal.run.run_id} is still running")
    if removal.what == "blob":
        removal.path.unlink(missing_ok=True)
        return
    # It is moved away first, so that readers never meet half of a run.
    with tempfile.TemporaryDirectory(prefix=".prune-", dir=store.root) as trash:
        shutil.move(removal.path, trash)


class _Needs(NamedTuple):
    digests: set[str]
    certain: bool
    """This is false if a run is damaged, or is running and may yet need another blob."""


def _blobs_of(store: Store, runs: Collection[Run]) -> _Needs:
    def digests(run: Run) -> set[str]:
        files = read_columns(store, run, ["files"])["files"].drop_null().unique().to_pylist()
        of_run = [*run.plugins.values(), *filter(None, [run.artifacts])]
        return {*of_run, *(d for text in files for d in json.loads(text).values())}

    found = [of for run, of in read_each(runs, digests) if run.state is not State.RUNNING]
    readable = not any(isinstance(run, UnreadableRun) for run in runs)
    return _Needs(set().union(*found), readable and len(found) == len(runs))
