"""The shared libraries that this process has really loaded, with their hashes."""

import ctypes
import os
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any

from farm.cases.model import CaseFile
from farm.process.environment import BUILD_VARIABLE


class _LoaderInfo(ctypes.Structure):
    """The start of glibc's `struct dl_phdr_info`."""

    _fields_ = (
        ("address", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("headers", ctypes.c_void_p),
        ("header_count", ctypes.c_uint16),
        ("loads", ctypes.c_ulonglong),
    )


_VISITOR = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(_LoaderInfo), ctypes.c_size_t, ctypes.c_void_p
)


class LoadedLibraries:
    """Create this before plugins are imported. Python's, torch's and CANN's own are left out."""

    def __init__(self) -> None:
        self._hashes: dict[str, str] = {}
        self._loads = self._loads_seen = 0
        self._visitor = _VISITOR(self._read_loads)
        # PyDLL keeps the GIL. Letting it go under the loader's lock could deadlock with an import.
        self._iterate = ctypes.PyDLL(None).dl_iterate_phdr
        self._seen = {path for path in _mapped() if not _is_asked_for(path)}
        site = {Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "platlib")}
        self._own = {folder / name for folder in site for name in sys.modules if "." not in name}
        self._own.add(Path(sysconfig.get_config_var("DESTSHARED")).resolve())

    def hashes(self) -> dict[str, str]:
        """Returns a hash for each file name. This costs microseconds unless one is new."""
        self._iterate(self._visitor, None)
        if self._loads != self._loads_seen:
            self._loads_seen, new = self._loads, _mapped() - self._seen
            self._seen |= new
            for path in sorted(filter(self._is_under_test, new)):
                with suppress(OSError):
                    name = str(path) if library_name(path) in self._hashes else library_name(path)
                    self._hashes = self._hashes | {name: library_hash(path)}
        return self._hashes

    def _read_loads(self, info: Any, _size: int, _data: int) -> int:
        self._loads = info.contents.loads
        return 1  # Every entry has the same count, so the first is enough.

    def _is_under_test(self, path: Path) -> bool:
        if _is_asked_for(path):
            return True
        of_cann = _lies_in(path, "ASCEND_HOME_PATH") and "vendors" not in path.parts
        generated = any(part.startswith("torchinductor_") for part in path.parts)
        return not (of_cann or generated or self._own.intersection(path.parents))


def is_library(path: Path) -> bool:
    return ".so" in path.suffixes


def library_name(path: Path) -> str:
    """Returns the file's name without the version that may follow `.so`."""
    return path.name.rpartition(".so")[0] + ".so"


def library_hash(path: Path) -> str:
    return CaseFile.of(path.name, path).digest[:12]


def _mapped() -> set[Path]:
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    names = {line[line.index("/") :] for line in lines if "/" in line}
    return set(filter(is_library, map(Path, names)))


def _is_asked_for(path: Path) -> bool:
    """Says whether the job itself put it there, perhaps even before torch was imported."""
    return _lies_in(path, BUILD_VARIABLE) or path.name in os.environ.get("LD_PRELOAD", "")


def _lies_in(path: Path, variable: str) -> bool:
    folder = os.environ.get(variable)
    return bool(folder and path.is_relative_to(Path(folder).resolve()))
