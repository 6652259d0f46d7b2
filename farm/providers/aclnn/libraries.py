"""Finding an operator's library in the order that torch_npu searches, and its header."""

import ctypes
import mmap
import os
import platform
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from farm.cases.model import CaseFile
from farm.errors import FarmError, Unsupported
from farm.providers.aclnn import headers
from farm.providers.aclnn.headers import Prototype

_FALLBACKS = ("ops_infer", "ops_train", "math", "sparse", "fft", "rand")
_FIRST_PHASE = "GetWorkspaceSize"


@dataclass(frozen=True)
class AclnnOperator:
    """Both phases of one operator, from one library."""

    prototype: Prototype
    plan: Any
    launch: Any
    library: Path


class _Package:
    """A folder that a custom operator's installer has made."""

    def __init__(self, folder: Path) -> None:
        self.library = folder / "op_api" / "lib" / "libcust_opapi.so"
        self.prototypes = headers.read([folder / "op_api" / "include"])

    def provides(self, api: str) -> bool:
        """Whether the package is meant to have the operator, even if its library is unusable."""
        if api in self.prototypes:
            return True
        if isinstance(self.loaded, ctypes.CDLL) or not os.access(self.library, os.R_OK):
            return False
        with self.library.open("rb") as file:
            if not self.library.stat().st_size:
                return False
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
                return contents.find(f"{api}{_FIRST_PHASE}\0".encode()) >= 0

    @cached_property
    def loaded(self) -> ctypes.CDLL | str:
        """The library, or the reason why torch_npu would pass over it."""
        if not self.library.is_file():
            return "does not exist"
        if self.library.stat().st_uid not in (0, os.getuid()):
            return "belongs to another user"
        try:
            return ctypes.CDLL(str(self.library))
        except OSError as error:
            return f"does not load: {error}"


class Installation:
    """CANN and the custom packages, as this process's environment names them."""

    def __init__(self) -> None:
        if not (home := os.environ.get("ASCEND_HOME_PATH")):
            raise FarmError("provider aclnn needs ASCEND_HOME_PATH; source CANN's set_env.sh")
        self._home = Path(home)
        self._opp = Path(os.environ.get("ASCEND_OPP_PATH") or self._home / "opp")
        custom = [
            Path(each) for each in os.environ.get("ASCEND_CUSTOM_OPP_PATH", "").split(":") if each
        ]
        for folder in custom:
            if not (folder.is_dir() and any(folder.iterdir())):
                raise FarmError(
                    f"ASCEND_CUSTOM_OPP_PATH names {folder}, where nothing is installed; "
                    "the built-in operators would run in its place"
                )
        self._packages = [_Package(folder) for folder in (*custom, *self._vendors())]
        self._built_in = [
            *sorted(path.name for path in (self._home / "lib64").glob("libopapi_*.so")),
            "libopapi.so",
            *(f"libaclnn_{name}.so" for name in _FALLBACKS),
        ]

    def load(self, name: str) -> ctypes.CDLL:
        """Loads one of CANN's own libraries. Raises OSError."""
        path = self._home / "lib64" / name
        return _loaded(str(path) if path.is_file() else name)

    def files(self) -> list[Path]:
        """Returns every library that an operator may come from."""
        built_in = [self._home / "lib64" / name for name in self._built_in]
        return list(filter(Path.is_file, [*(each.library for each in self._packages), *built_in]))

    def find(self, api: str) -> AclnnOperator:
        """Raises FarmError rather than fall back from a custom operator to another one."""
        for package in self._packages:
            library = package.loaded
            # A library also answers for the libraries that it links to.
            if (
                isinstance(library, ctypes.CDLL)
                and _file_of(library, api) == package.library.resolve()
            ):
                return self._operator(api, library, package.prototypes.get(api))
            if package.provides(api):
                cause = library if isinstance(library, str) else "does not export it"
                raise FarmError(
                    f"{api} is a custom operator, but {package.library} {cause}; "
                    "torch_npu would fall back to the built-in operator"
                )
        problems = []
        for name in self._built_in:
            try:
                library = self.load(name)
            except OSError as error:
                problems += [str(error)] * (self._home / "lib64" / name).is_file()
                continue
            if _file_of(library, api):
                return self._operator(api, library, None)
        if problems:
            raise FarmError(f"no library exports {api}, and one does not load: {problems[0]}")
        raise Unsupported(f"no library of this CANN exports {api}")

    def _operator(self, api: str, library: ctypes.CDLL, own: Prototype | None) -> AclnnOperator:
        path = _file_of(library, api)
        assert path
        if (prototype := own or self._prototypes.get(api)) is None:
            raise Unsupported(f"no header declares {api}, so its C types are unknown")
        if _file_of(library, api, "") != path:
            raise FarmError(f"{path} exports only the first phase of {api}")
        return AclnnOperator(prototype, library[api + _FIRST_PHASE], library[api], path)

    @cached_property
    def _prototypes(self) -> dict[str, Prototype]:
        roots = [self._home, self._opp.parent / f"{platform.machine()}-linux"]
        return headers.read({(root / "include" / "aclnnop").resolve(): 0 for root in roots})

    def _vendors(self) -> list[Path]:
        config = self._opp / "vendors" / "config.ini"
        text = config.read_text(encoding="utf-8", errors="replace") if config.is_file() else ""
        listed = re.search(r"^load_priority=(.*)", text, re.MULTILINE)
        return [config.parent / name for name in (listed[1] if listed else "").split(",") if name]


def digest(path: Path) -> str:
    return _digest(path.resolve(), path.stat().st_mtime_ns)


@cache
def _digest(path: Path, _changed_at: int) -> str:
    return CaseFile.of(path.name, path).digest


@cache
def _loaded(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(name)


def _file_of(library: ctypes.CDLL, api: str, phase: str = _FIRST_PHASE) -> Path | None:
    """Returns the file that really holds the function, or None if the library has no such one."""
    try:
        address = ctypes.cast(library[api + phase], ctypes.c_void_p)
    except AttributeError:
        return None
    info = (ctypes.c_char_p * 4)()  # A Dl_info, whose first member is the file's name.
    ctypes.CDLL(None).dladdr(address, info)
    return Path(os.fsdecode(info[0] or b"")).resolve()
