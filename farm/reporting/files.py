"""A run as a file. The file's suffix chooses the format."""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from farm.errors import FarmError
from farm.files import atomic

if TYPE_CHECKING:
    from farm.analysis.report import Report

_WRITERS = {
    ".csv": "plain:write_csv",
    ".json": "plain:write_json",
    ".xlsx": "workbook:write",
    ".xml": "junit:write",
    ".md": "markdown:write",
    ".html": "page:write",
}
"""Named and not imported, so that a format costs nothing until it is asked for."""


def check(path: Path, suffixes: Collection[str] = _WRITERS) -> None:
    """Refuses a path that `write` would, so that no sweep is spent on it."""
    if path.suffix.lower() not in suffixes:
        raise FarmError(f"{path}: the name must end in one of {', '.join(suffixes)}")
    if path.is_dir():
        raise FarmError(f"{path}: is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise FarmError(f"{path}: cannot write in {path.parent}: {error.strerror}") from error


def write(report: Report, path: Path) -> None:
    check(path)
    module, function = _WRITERS[path.suffix.lower()].split(":")
    writer = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    with writing(path) as draft:
        writer(report, draft)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a draft, which takes the place of `path` once it is whole."""
    try:
        with atomic.replacing(path) as draft:
            yield draft
    except OSError as error:
        raise FarmError(f"{path}: cannot write: {error.strerror}") from error
