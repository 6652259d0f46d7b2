"""Sources or artifacts as one file, which travels to nodes and is known by its digest."""

import gzip
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.cases.model import CaseFile
from farm.errors import FarmError
from farm.execution.building.cache import cache_folder, entry

NAME = "sources.tar.gz"

MOST_FILES = 200_000
MOST_BYTES = 2 << 30

_FIXED_TIME = 946_684_800
"""Every file gets this time, so that only contents and names change the digest."""


def pack(tree: Path, cache: Path | None, *, products: Collection[str] = ()) -> CaseFile:
    """Leaves out hidden folders, CMake's build folders, and `products` at the top."""
    root = cache_folder(cache)
    left_out = {root.resolve(), *((tree / name).resolve() for name in ("results", *products))}
    with tempfile.TemporaryDirectory(dir=root) as drafts:
        draft = Path(drafts, NAME)
        packed = pack_files(tree, _walk(tree, lambda folder: _is_source(folder, left_out)), draft)
        with entry(cache, packed.digest) as kept:
            return replace(packed, path=str(draft.replace(kept.folder / NAME)))


def pack_files(tree: Path, files: Iterable[Path], archive: Path) -> CaseFile:
    """Writes these files of `tree` to `archive`. A link is stored as the file that it leads to."""
    _write(archive, tree, _within_limits(tree, files))
    return CaseFile.of(archive.name, archive)


def files_below(path: Path) -> Iterator[Path]:
    """Returns a file itself, or every file in a folder but Python's bytecode."""
    if path.is_dir():
        yield from _walk(path, lambda folder: folder.name not in ("__pycache__", ".git"))
    elif path.is_file():
        yield path


def unpack(archive: Path, tree: Path) -> None:
    """Replaces whatever is at `tree`."""
    shutil.rmtree(tree, ignore_errors=True)
    with tarfile.open(archive) as tar:
        tar.extractall(tree, filter="data")


def unpacked(archive: CaseFile) -> Path:
    """Returns a folder of this node that holds the archive's files. They are unpacked once."""
    with entry(None, "unpacked", archive.digest) as kept:
        tree = kept.folder / "files"

        def make() -> dict[str, Any]:
            unpack(Path(archive.path), tree)
            return {"products": list(map(str, tree.rglob("*")))}

        kept.once("unpack", make)
    return tree


def _is_source(folder: Path, left_out: set[Path]) -> bool:
    return not (
        folder.name.startswith((".", "__pycache__"))
        or folder.resolve() in left_out
        or (folder / "CMakeCache.txt").exists()
    )


def _walk(tree: Path, wanted: Callable[[Path], bool]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise FarmError(f"{error.filename}: {error.strerror}")

    def is_entered(folder: Path) -> bool:
        leads_back = folder.parent.resolve().is_relative_to(folder.resolve())
        return wanted(folder) and not leads_back

    for parent, folders, names in os.walk(tree, onerror=refuse, followlinks=True):
        folders[:] = sorted(name for name in folders if is_entered(Path(parent, name)))
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


def _within_limits(tree: Path, files: Iterable[Path]) -> list[Path]:
    kept, size = [], 0
    for file in files:
        kept.append(file)
        size += file.stat().st_size
        if len(kept) > MOST_FILES or size > MOST_BYTES:
            limit = f"{MOST_FILES:,} files or {MOST_BYTES >> 30} GiB"
            raise FarmError(f"{tree}: sources or artifacts may hold at most {limit}")
    return list(dict.fromkeys(kept))


def _write(archive: Path, tree: Path, files: list[Path]) -> None:
    with (
        gzip.GzipFile(archive, "wb", compresslevel=1, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for file in files:
            member, status = tarfile.TarInfo(str(file.relative_to(tree))), file.stat()
            member.size, member.mtime = status.st_size, _FIXED_TIME
            member.mode = 0o755 if status.st_mode & 0o100 else 0o644
            with file.open("rb") as content:
                tar.addfile(member, content)
