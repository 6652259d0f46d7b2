"""The versions of the software in this environment."""

import platform
import re
from contextlib import suppress
from importlib import metadata

__version__ = "0.1.0"

OLDEST_TORCH = (2, 5)

_LIBRARIES = ("ray", "torch", "torch-npu", "numpy", "pyarrow", "duckdb")

DIRTY = "-dirty"
"""Ends the name of a commit that was built with uncommitted changes."""


def installed() -> dict[str, str]:
    versions = {"npu-farm": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def release(version: str, parts: int = 2) -> tuple[int, ...]:
    """Returns the leading numbers of a version, such as (2, 5) for `2.5.1+cpu`."""
    return tuple(map(int, re.findall(r"\d+", version)[:parts]))


def short(text: str) -> str:
    """Cuts each full hash in `text` to ten digits."""
    return re.sub(r"\b([0-9a-f]{10})[0-9a-f]{30,54}\b", r"\1", text)
