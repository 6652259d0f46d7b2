"""From the paths that a user names to their cases."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from farm.cases.atb import reader as atb
from farm.cases.model import Case, Source
from farm.cases.ttk import reader as ttk
from farm.errors import FarmError
from farm.files.table import WORKBOOK_SUFFIXES, NoHeader, Table, read_table

_READERS = (atb, ttk)
_EXPECTED = "ATB's columns (CaseName, OpName, OpParam, ...) or TTK's (testcase_name, ...)"
_BASELINE_COLUMN = "baseline(us)"


@dataclass
class Corpus:
    cases: list[Case] = field(default_factory=list)
    baseline_files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Files in a folder that were passed over, and why."""


def load(paths: Iterable[Path], *, tensor_files: bool = True) -> Corpus:
    """Reads files, and folders in full. A file named twice is read once."""
    files = _find(paths)
    root = os.path.commonpath([path.resolve().parent for path in files]) if files else ""
    corpus = Corpus()
    for path, named in files.items():
        try:
            table = read_table(path, _is_header, _EXPECTED)
        except NoHeader as error:
            if named:
                raise
            corpus.notes.append(f"{error}; the file is passed over")
            continue
        if _BASELINE_COLUMN in table.keys:
            corpus.baseline_files.append(path)
        else:
            source = Source(os.path.abspath(path), str(path.resolve().relative_to(root)))
            corpus.cases.extend(_read(table, source, tensor_files))
    return corpus


def _is_header(keys: set[str]) -> bool:
    return _BASELINE_COLUMN in keys or any(reader.is_header(keys) for reader in _READERS)


def _read(table: Table, source: Source, tensor_files: bool) -> Iterator[Case]:
    reader = next(reader for reader in _READERS if reader.is_header(set(table.keys)))
    cases: Iterator[Case] = reader.read_cases(table, source, tensor_files)
    return cases


def _find(paths: Iterable[Path]) -> dict[Path, bool]:
    """Each file, and whether it was named itself."""
    found: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if not path.exists():
            raise FarmError(f"{path}: no such file or folder")
        for file in sorted(_walk(path)) if path.is_dir() else [path]:
            if re.search("[\ud800-\udfff]", str(file.resolve())):
                raise FarmError(f"{file}: results cannot name a path that is not UTF-8; rename it")
            found.setdefault(file.resolve(), (file, file == path))
    return dict(found.values())


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise FarmError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names):
            # Editors' lock files and the results that ATB's and TTK's runners leave behind.
            stray = path.name.startswith((".", "~$")) or path.stem.endswith("_result")
            if path.suffix.lower() in (".csv", ".tsv", *WORKBOOK_SUFFIXES) and not stray:
                yield path
