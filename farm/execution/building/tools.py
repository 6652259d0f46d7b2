"""What a build needs of its node. Whatever is missing is named before anything is built."""

import os
import re
import shutil
from pathlib import Path

from farm.devices.tools import ask
from farm.errors import FarmError
from farm.execution.building.failures import Stopped
from farm.outcome import Status

_OLDEST_CMAKE = (3, 16)
_VERSION_FILES = ("compiler/version.info", "share/info/*/version.info", "*/ascend_*_install.info")


def program(*names: str) -> str:
    """Returns the path of the first of these that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    raise Stopped(Status.ERROR, f"{' or '.join(names)} is not on this node's PATH")


def version(path: str) -> str:
    try:
        return ask(path, "--version").strip().partition("\n")[0]
    except FarmError as error:
        raise Stopped(Status.ERROR, f"{path} does not work: {error}") from error


def compiler(named: str | None, *defaults: str) -> str:
    chosen = named or os.environ.get("CXX")
    try:
        return program(chosen) if chosen else program(*defaults)
    except Stopped as missing:
        raise Stopped(Status.ERROR, f"no C++ compiler: {missing}") from None


def cmake_version() -> str:
    found = version(program("cmake"))
    if tuple(map(int, re.findall(r"\d+", found)[:2])) < _OLDEST_CMAKE:
        raise Stopped(Status.ERROR, f"{found} is too old; 3.16 or later is needed")
    return found


def cann_home() -> Path:
    home = os.environ.get("ASCEND_HOME_PATH")
    if not home:
        raise Stopped(Status.ERROR, "no CANN: ASCEND_HOME_PATH is not set")
    if not Path(home).is_dir():
        raise Stopped(Status.ERROR, f"no CANN: ASCEND_HOME_PATH is {home}, which is not a folder")
    return Path(home).resolve()


def cann_version() -> str:
    """Returns the version with its folder.

    Builds refer to the folder, and in some releases only it tells the version.
    """
    home = cann_home()
    files = (file for pattern in _VERSION_FILES for file in sorted(home.glob(pattern)))
    text = "\n".join(file.read_text(errors="replace") for file in files)
    stated = re.search(r"^version=(\S+)", text, re.IGNORECASE | re.MULTILINE)
    return f"CANN {stated[1]} in {home}" if stated else f"CANN in {home}"
