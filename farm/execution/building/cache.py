"""Folders that are built once for each key, on whichever node needs them."""

import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from farm.cases.identity import case_id
from farm.errors import FarmError
from farm.files.atomic import write_text

_KEPT_S = 14 * 24 * 3600
_LOCK = ".lock"


def cache_folder(named: Path | None) -> Path:
    """Returns the folder that a job names, or else this user's under the system's temporary
    folder.
    """
    folder = named or Path(tempfile.gettempdir(), f"npu-farm-builds-{os.getuid()}")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    private = status.st_uid == os.getuid() and stat.S_IMODE(status.st_mode) & 0o077 == 0
    if not (named or private):
        raise FarmError(f"{folder} is not private to you; remove it, or name a `cache` in the job")
    return folder.absolute()


@dataclass(frozen=True)
class Entry:
    folder: Path

    def once(self, step: str, make: Callable[[], dict[str, Any]]) -> tuple[dict[str, Any], bool]:
        """Returns what `make` returned when it last succeeded, and whether that was before this
        call.

        It returns paths under the key `products`, and is called again if one of them has gone.
        """
        record = self.folder / f"{step}.json"
        if record.exists():
            made = json.loads(record.read_text())
            if all(Path(product).exists() for product in made["products"]):
                return made, True
            record.unlink()
        made = make()
        write_text(record, json.dumps(made))
        return made, False


@contextmanager
def entry(cache: Path | None, *key: Any) -> Iterator[Entry]:
    """Yields the folder for `key`. No other process builds in it until the block ends."""
    root = cache_folder(cache)
    folder = root / f"farm-{case_id(*key)}"
    lock = folder.with_suffix(_LOCK)
    with FileLock(lock):
        folder.mkdir(exist_ok=True)
        os.utime(folder)
        _drop_unused(root)
        yield Entry(folder)


def _drop_unused(root: Path) -> None:
    for folder in root.glob("farm-" + "[0-9a-f]" * 16):
        # Another process may hold the entry, or have removed it already.
        with suppress(OSError):
            if _unused(folder):
                with FileLock(folder.with_suffix(_LOCK), timeout=0):
                    if _unused(folder):
                        shutil.rmtree(folder)


def _unused(folder: Path) -> bool:
    return time.time() - folder.stat().st_mtime > _KEPT_S
