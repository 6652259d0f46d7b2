"""Seeing warnings, whether they pass through Python or native code prints them itself."""

import os
import stat
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STDERR = 2


@contextmanager
def overheard() -> Iterator[list[str]]:
    """Yields a list that afterwards holds what the block warned of. The log still gets it all."""
    heard: list[str] = []
    is_file = stat.S_ISREG(os.fstat(_STDERR).st_mode)
    with (
        _appended(heard) if is_file else _diverted(heard),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", UserWarning)
        try:
            yield heard
        finally:
            for message in dict.fromkeys(str(warning.message) for warning in caught):
                heard.append(message)
                print(f"Warning: {message}", file=sys.stderr)


@contextmanager
def _appended(heard: list[str]) -> Iterator[None]:
    """Reads the log back, so that the last words of a crash still reach it."""
    start = os.fstat(_STDERR).st_size
    try:
        yield
    finally:
        if os.fstat(_STDERR).st_size > start:
            with Path(f"/proc/self/fd/{_STDERR}").open("rb") as log:
                log.seek(start)
                heard.append(log.read().decode(errors="replace"))


@contextmanager
def _diverted(heard: list[str]) -> Iterator[None]:
    with tempfile.TemporaryFile() as captured, os.fdopen(os.dup(_STDERR), "wb") as original:
        os.dup2(captured.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(original.fileno(), _STDERR)
            captured.seek(0)
            original.write(said := captured.read())
            heard.append(said.decode(errors="replace"))
