"""The actor that owns one device for a sweep. It imports no torch and runs no case.

Ray cannot be asked for a given device, so the holder takes whichever it gets. It
also acts for the driver on the node: it watches executors, ends them and receives files.
"""

import os
import re
import secrets
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import ray

from farm.cases.model import CaseFile
from farm.cluster.progress_log import ExecutorFolder
from farm.devices.base import DEVICES
from farm.execution.building import snapshot
from farm.process import environment, reaper
from farm.process.output_log import STACK_SIGNAL, read_log

_GONE_WITHIN_S = 60


@dataclass(frozen=True)
class Holding:
    card: int | None
    """It is None for a CPU slot, which is no particular core."""
    card_position: int | None
    """The card's place among those that the node offers, whose ids may have gaps."""
    folder: Path
    mark: str
    cores: list[int]


@dataclass(frozen=True)
class Progress:
    entries: bytes
    now: float
    resident_bytes: int
    oom_kills: int
    """How many processes the node's kernel has killed for memory since it started."""


class Holder:
    def __init__(self, kind: str) -> None:
        reaper.die_with_parent()
        self._kind = kind
        self._folder = Path(tempfile.mkdtemp(prefix="farm-"))
        self._mark = f"{os.environ.get(reaper.MARK, '')}{secrets.token_hex(8)}"
        self._reaper = reaper.Reaper(self._mark, self._folder)

    def describe(self) -> Holding:
        ids = ray.get_runtime_context().get_accelerator_ids().get(DEVICES[self._kind].resource)
        card = int(ids[0]) if ids else None
        position = None if card is None else card_position(self._kind, card)
        return Holding(card, position, self._folder, self._mark, sorted(os.sched_getaffinity(0)))

    def environment(
        self, setup: Sequence[Path], env: Mapping[str, str], artifacts: CaseFile | None
    ) -> dict[str, str]:
        build = snapshot.unpacked(artifacts) if artifacts else None
        return environment.undoable(environment.resolve(setup, env, build))

    def find(self, file: CaseFile) -> str | None:
        """Returns the file's own path, if this node has the same contents there."""
        with suppress(OSError):
            if CaseFile.of(file.name, Path(file.path)).digest == file.digest:
                return file.path
        return None

    def receive(self, file: CaseFile, offset: int, chunk: bytes) -> str:
        path = self._folder / file.digest / Path(file.path).name
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as copy:
            copy.truncate(offset)
            copy.write(chunk)
        return str(path)

    def progress(self, folder: ExecutorFolder, batch: int, offset: int) -> Progress:
        entries, resident = b"", 0
        with suppress(FileNotFoundError), folder.progress_log(batch).open("rb") as file:
            file.seek(offset)
            entries = file.read()
        if process := _process(folder):
            with suppress(psutil.Error):
                resident = process.memory_info().rss
        return Progress(entries, time.monotonic(), resident, oom_kills())

    def dump_stack(self, folder: ExecutorFolder) -> None:
        if process := _process(folder):
            with suppress(psutil.Error):
                process.send_signal(STACK_SIGNAL)
            time.sleep(0.2)

    def end(self, folder: ExecutorFolder) -> bool:
        """Kills an executor and all that it started. Returns False if it will not go away.

        Ray reports an actor dead up to a second before its memory, and its device's, are free.
        """
        process = _process(folder)
        deadline = time.monotonic() + _GONE_WITHIN_S
        while reaper.kill_marked(f"{self._mark}{folder.path.name}") or (
            process and process.is_running()
        ):
            if process:
                with suppress(psutil.Error):
                    process.kill()
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        reaper.remove_shared_memory(f"{self._mark}{folder.path.name}", [folder.pid])
        return True

    def read_log(self, folder: ExecutorFolder) -> str:
        return read_log(folder.log)

    def outlast(self, pids: Sequence[int]) -> bool:
        """Waits for the executors of an earlier holder of this node, which its reaper kills."""
        deadline = time.monotonic() + _GONE_WITHIN_S
        while any(map(psutil.pid_exists, pids)) and time.monotonic() < deadline:
            time.sleep(0.01)
        return not any(map(psutil.pid_exists, pids))

    def close(self) -> None:
        reaper.clean_up(self._mark, self._folder)


def card_position(kind: str, card: int) -> int:
    """Returns a card's place among those that the node offers.

    Ray narrows the visibility variable in an actor. Its parent, the raylet, has the whole list.
    """
    with suppress(psutil.Error, KeyError, ValueError):
        offered = psutil.Process(os.getppid()).environ()[DEVICES[kind].visibility_variable or ""]
        return offered.replace(" ", "").split(",").index(str(card))
    return card


def oom_kills() -> int:
    match = re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)
    return int(match[1]) if match else 0


def _process(folder: ExecutorFolder) -> psutil.Process | None:
    with suppress(OSError, ValueError, psutil.Error):
        return psutil.Process(int(folder.pid.read_text()))
    return None
