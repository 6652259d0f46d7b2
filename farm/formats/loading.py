"""From the paths that a user names to their cases."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from farm.cases.model import Source
from farm.errors import FarmError
from farm.files.table import NoHeader
from farm.formats.base import FORMATS, CasePath, Corpus, TableFormat
from farm.settings import Settings


def load(paths: Iterable[Path], settings: Settings | None = None) -> Corpus:
    """Reads files, and folders in full. A file that is named twice is read once."""
    found = _find(paths)
    root = os.path.commonpath([path.resolve().parent for path in found]) if found else ""
    corpus = Corpus()
    for path, named in found.items():
        source = Source(os.path.abspath(path), str(path.resolve().relative_to(root)))
        offered = CasePath(path, source)
        if part := _read(offered, settings or Settings(), named=named):
            corpus.cases += part.cases
            corpus.baseline_files += part.baseline_files
            corpus.notes += part.notes
        elif named:
            raise _unrecognised(offered)
        elif any(isinstance(each, TableFormat) and each.claims(path) for each in FORMATS.values()):
            corpus.notes.append(f"{_unrecognised(offered)}; the file is passed over")
    return corpus


def _read(offered: CasePath, settings: Settings, *, named: bool) -> Corpus | None:
    """A file that the user names and no format claims is tried as a table, whatever its name."""
    formats = [each for each in FORMATS.values() if each.claims(offered.path)]
    if named and not formats:
        formats = [each for each in FORMATS.values() if isinstance(each, TableFormat)]
    return next(filter(None, (each.read(offered, settings) for each in formats)), None)


def _unrecognised(offered: CasePath) -> FarmError:
    if offered.path.is_file() and isinstance(offered.table, NoHeader):
        return offered.table
    return FarmError(f"{offered.path}: holds no cases of a known format")


def _find(paths: Iterable[Path]) -> dict[Path, bool]:
    """Returns each file or claimed folder, and whether the user named it."""
    found: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if not path.exists():
            raise FarmError(f"{path}: no such file or folder")
        for file in sorted(_walk(path)) if path.is_dir() and not _is_claimed(path) else [path]:
            if re.search("[\ud800-\udfff]", str(file.resolve())):
                raise FarmError(f"{file}: results cannot name a path that is not UTF-8; rename it")
            found.setdefault(file.resolve(), (file, file == path))
    return dict(found.values())


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise FarmError(f"{error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        # An editor's lock file starts with `~$`.
        visible = [name for name in (*folders, *files) if not name.startswith((".", "~$"))]
        claimed = {name for name in visible if _is_claimed(Path(parent, name))}
        folders[:] = [name for name in folders if name in visible and name not in claimed]
        yield from (Path(parent, name) for name in claimed)


def _is_claimed(path: Path) -> bool:
    return any(each.claims(path) for each in FORMATS.values())
