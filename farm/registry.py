"""Named things that register themselves: operators, providers, devices, comparison methods."""

import difflib
import importlib
import pkgutil
from typing import Generic, TypeVar

from farm.errors import FarmError

T = TypeVar("T")


class Registry(Generic[T]):
    """Filled by importing every module of `package`, so a new entry needs no edit elsewhere."""

    def __init__(self, noun: str, package: str) -> None:
        self._noun = noun
        self._unloaded = [package]
        self._entries: dict[str, T] = {}

    def add(self, name: str, entry: T) -> None:
        self._entries[name] = entry

    def find(self, name: str) -> T | None:
        return self._loaded().get(name)

    def names(self) -> list[str]:
        return sorted(self._loaded())

    def __getitem__(self, name: str) -> T:
        entry = self.find(name)
        if entry is None:
            raise unknown(self._noun, name, self.names())
        return entry

    def _loaded(self) -> dict[str, T]:
        while self._unloaded:
            package = importlib.import_module(self._unloaded.pop())
            for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)
        return self._entries


def unknown(noun: str, name: str, known: list[str]) -> FarmError:
    """The error for a name that is not among `known`: it lists them, or the nearest of many."""
    if len(known) <= 15:
        return FarmError(f"unknown {noun} {name!r}; choose from {', '.join(known)}")
    nearest = difflib.get_close_matches(name, known, n=3, cutoff=0)
    return FarmError(f"unknown {noun} {name!r}; the nearest are {', '.join(nearest)}")
