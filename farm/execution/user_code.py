"""Loading the Python files that users supply."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from farm.errors import FarmError, Unsupported, describe
from farm.process.forks import ending_forked_children

_folders: set[Path] = set()
"""The folders of all the files that were loaded."""


class UserFile:
    """A file that is executed at most once. If that fails, every later use fails alike."""

    def __init__(self, path: Path, noun: str = "plugin") -> None:
        self.path = path
        self._noun = noun
        self._loaded: ModuleType | BaseException | None = None

    def load(self) -> ModuleType:
        """Raises FarmError if the file fails to load."""
        if self._loaded is None:
            try:
                self._loaded = _execute(self.path)
            except (Exception, SystemExit) as error:
                self._loaded = error
        if isinstance(self._loaded, ModuleType):
            return self._loaded
        frames = traceback.extract_tb(self._loaded.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(self.path)]
        where = f"{self.path}{''.join(lines[-1:])}"
        problem = f"{where}: the {self._noun} failed to load: {describe(self._loaded)}"
        raise FarmError(problem) from self._loaded

    def load_for_case(self) -> ModuleType:
        """Works like `load`, but a missing package makes the case unsupported."""
        try:
            return self.load()
        except FarmError as error:
            if isinstance(error.__cause__, ImportError | Unsupported):
                raise Unsupported(str(error)) from error
            raise


@contextmanager
def needing_packages(path: Path) -> Iterator[None]:
    """Makes the case unsupported if a function of the file imports a missing package."""
    try:
        yield
    except ImportError as error:
        raise Unsupported(f"{path} lacks a package: {describe(error)}") from error


def _execute(path: Path) -> ModuleType:
    name = f"farm_plugin_{len(sys.modules)}"
    spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _prefer_siblings(path.parent.absolute())
    # Not through the loader, whose bytecode cache misses an edit made within the same second.
    with ending_forked_children():
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _prefer_siblings(folder: Path) -> None:
    """Many folders hold a `golden.py` or a `utils.py`. A file must import the one beside it."""
    others = _folders - {folder}
    for sibling in folder.glob("*.py") if others else ():
        origin = getattr(sys.modules.get(sibling.stem), "__file__", None)
        if origin and Path(origin).parent in others:
            del sys.modules[sibling.stem]
    _folders.add(folder)
    with suppress(ValueError):
        if sys.path.index(str(folder)) < _first_of(others):
            return
    sys.path.insert(_first_of(others), str(folder))


def _first_of(folders: set[Path]) -> int:
    return next((i for i, entry in enumerate(sys.path) if Path(entry) in folders), len(sys.path))
