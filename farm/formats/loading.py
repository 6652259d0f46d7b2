"""From the paths that a user names to their cases."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from farm.cases.model import Source
from farm.errors import FarmError
from farm.files.table import NoHeader
from farm.formats.base import FORMATS, CasePath, Corpus, TableFormat
from farm.settings import Settings

log = logging.getLogger(__name__)

_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".et")


def load(paths: Iterable[Path], settings: Settings | None = None) -> Corpus:
    """Reads files, and folders in full. A file that is named twice is read once."""
    found = _find(paths)
    root = os.path.commonpath([_real(path).parent for path in found]) if found else ""
    corpus = Corpus()
    for path, named in found.items():
        source = Source(os.path.abspath(path), str(_real(path).relative_to(root)))
        offered = CasePath(path, source)
        if not named and _holds_results(offered):
            log.debug("%s holds a runner's results, and is passed over", path)
        elif parts := _read(offered, settings or Settings(), named=named):
            for part in parts:
                corpus.add(part)
        elif named:
            raise _unrecognised(offered)
        elif _table_formats(path) or path.suffix.lower() in _OTHER_WORKBOOKS or not path.exists():
            corpus.notes.append(f"{_unrecognised(offered)}; the file is passed over")
    return corpus


def _read(offered: CasePath, settings: Settings, *, named: bool) -> list[Corpus]:
    """A file that the user names and no format claims is tried as a table, whatever its name.

    The sheets of a workbook may be of different formats.
    """
    formats = [each for each in FORMATS.values() if each.claims(offered.path)]
    if named and not formats:
        formats = [each for each in FORMATS.values() if isinstance(each, TableFormat)]
    parts = filter(None, (each.read(offered, settings) for each in formats))
    return list(parts if _table_formats(offered.path) else islice(parts, 1))


def _table_formats(path: Path) -> list[TableFormat[Any]]:
    return [f for f in FORMATS.values() if isinstance(f, TableFormat) and f.claims(path)]


def _holds_results(offered: CasePath) -> bool:
    """ATB's and TTK's runners leave their results beside the cases."""
    marks = {each.result_column for each in _table_formats(offered.path)}
    if not (marks and offered.path.stem.endswith("_result") and isinstance(offered.tables, list)):
        return False
    return all(marks.intersection(table.keys) for table in offered.tables)


def _unrecognised(offered: CasePath) -> FarmError:
    if not offered.path.exists():
        return FarmError(f"{offered.path}: is a link to nothing")
    if offered.path.suffix.lower() in _OTHER_WORKBOOKS:
        return FarmError(f"{offered.path}: save it as .xlsx or .csv to have it read")
    if offered.path.is_file() and isinstance(offered.tables, NoHeader):
        return offered.tables
    return FarmError(f"{offered.path}: holds no cases of a known format")


def _find(paths: Iterable[Path]) -> dict[Path, bool]:
    """Returns each file or claimed folder, and whether the user named it."""
    found: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if not path.exists():
            raise FarmError(f"{path}: no such file or folder")
        for file in sorted(_walk(path)) if path.is_dir() and not _is_claimed(path) else [path]:
            if re.search("[\ud800-\udfff]", str(_real(file))):
                raise FarmError(f"{file}: results cannot name a path that is not UTF-8; rename it")
            found.setdefault(_real(file), (file, file == path))
    return dict(found.values())


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise FarmError(f"{error.filename}: {error.strerror}")

    seen = {os.path.realpath(folder)}
    above = set(map(str, folder.resolve().parents))
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        # An editor's lock file starts with `~$`.
        visible = [
            Path(parent, n) for n in sorted(folders + files) if not n.startswith((".", "~$"))
        ]
        folders.clear()
        for path in visible:
            if _is_claimed(path) or path.suffix.lower() in _OTHER_WORKBOOKS or not path.exists():
                yield path
            elif path.is_dir() and (real := os.path.realpath(path)) not in seen:
                seen.add(real)  # A link may lead back to a folder that is being read.
                if real in above:
                    log.warning(
                        "%s: is a link to a folder above %s; it is passed over", path, folder
                    )
                else:
                    folders.append(path.name)


def _is_claimed(path: Path) -> bool:
    return any(each.claims(path) for each in FORMATS.values())


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, it takes a link that leads to itself."""
    return Path(os.path.realpath(path))
