"""The Python files that `--plugin` names."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from farm.errors import FarmError


def plugin_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in dict.fromkeys(paths):
        files = sorted(path.rglob("[!._]*.py")) if path.is_dir() else [path]
        if not files:
            raise FarmError(f"{path}: holds no Python file to use as a plugin")
        yield from files
