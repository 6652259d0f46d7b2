"""Asking the programs that know a host's devices."""

import os
import re
import shutil
from pathlib import Path

from farm.errors import FarmError
from farm.process.command import run_command

_TIMEOUT_S = 30
_DRIVER_FOLDERS = ("/usr/local/sbin", "/usr/local/bin")
"""Where drivers put their tools, which cron's PATH leaves out."""


def ask(program: str, *args: str) -> str:
    """Returns what the program prints. Raises a FarmError that says why there is no answer."""
    name = Path(program).name
    path = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *_DRIVER_FOLDERS]))
    if path is None:
        raise FarmError(f"{name} is not on the PATH")
    try:
        finished = run_command([path, *args], None, _TIMEOUT_S, capture=True)
    except OSError as error:
        raise FarmError(f"{name} cannot be started: {error.strerror}") from error
    if finished.code is None:
        raise FarmError(f"{name} gave no answer in {_TIMEOUT_S} s")
    if finished.code:
        raise FarmError(finished.last_line)
    return finished.output


def number(text: str) -> float | None:
    """Returns None for `NA`, `-`, `[N/A]` and whatever else stands for a missing reading."""
    return float(text) if re.fullmatch(r"-?[0-9]{1,12}(\.[0-9]+)?", text.strip()) else None


def integer(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text.strip()) else None
