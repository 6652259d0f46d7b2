"""Named things that register themselves: formats, operators, providers, devices and so on."""

import difflib
import importlib
import pkgutil
from functools import cache
from importlib import metadata
from typing import Generic, TypeVar

from farm.errors import FarmError, describe

T = TypeVar("T")

EXTENSIONS = "npu_farm.extensions"
"""The group of entry points whose modules add entries from outside the farm."""


class Registry(Generic[T]):
    """It is filled by importing the modules of `package`, and the installed extensions."""

    def __init__(self, noun: str, package: str | None, *, packages_only: bool = False) -> None:
        self._noun = noun
        self._package = package
        self._packages_only = packages_only
        self._is_loaded = False
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        self._entries[name] = entry

    def find(self, name: str) -> T | None:
        return self._loaded().get(name)

    def names(self) -> list[str]:
        return sorted(self._loaded())

    def values(self) -> list[T]:
        """Returns the entries in the order of their names."""
        return [self._entries[name] for name in self.names()]

    def __getitem__(self, name: str) -> T:
        entry = self.find(name)
        if entry is None:
            raise unknown(self._noun, name, self.names())
        return entry

    def _loaded(self) -> dict[str, T]:
        if not self._is_loaded:
            self._is_loaded = True
            if self._package:
                folders = importlib.import_module(self._package).__path__
                for module in pkgutil.iter_modules(folders, f"{self._package}."):
                    if module.ispkg or not self._packages_only:
                        importlib.import_module(module.name)
            _import_extensions()
        return self._entries


@cache
def _import_extensions() -> None:
    for extension in metadata.entry_points(group=EXTENSIONS):
        try:
            importlib.import_module(extension.module)
        except Exception as error:
            problem = f"the extension {extension.name} failed to load: {describe(error)}"
            raise FarmError(problem) from error


def unknown(noun: str, name: str, known: list[str]) -> FarmError:
    """Returns the error for a name that is not among `known`: it lists them, or the nearest of
    many.
    """
    if len(known) <= 15:
        return FarmError(f"unknown {noun} {name!r}; choose from {', '.join(known)}")
    nearest = difflib.get_close_matches(name, known, n=3, cutoff=0)
    return FarmError(f"unknown {noun} {name!r}; the nearest are {', '.join(nearest)}")
