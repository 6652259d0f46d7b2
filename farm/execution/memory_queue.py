"""The queue in which a host's large cases wait for memory, whichever sweep they belong to.

A ticket is a file whose name says when it was taken, by whom and for how many bytes. Its holders
keep it locked, so the ticket of a killed process is void at once.
"""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_POLL_S = 0.05
_LONGEST_WAIT_S = 3600
"""After this time the tickets ahead are ignored, since a stopped process keeps its ticket for
ever.
"""


class Ticket:
    """One case's place in the queue."""

    def __init__(
        self, owner: str, while_waiting: Callable[[], None], free_bytes: Callable[[], int]
    ) -> None:
        self.nbytes = 0
        """How much memory has been granted."""
        self._owner = owner
        self._while_waiting = while_waiting
        self._free_bytes = free_bytes
        self._file: BinaryIO | None = None

    def wait_for(self, nbytes: int) -> bool:
        """Waits until `nbytes` are free beside all earlier tickets. False means they never are."""
        if nbytes <= self.nbytes:
            return True
        self.give_up()  # Two cases that each held one ticket and awaited another would deadlock.
        try:
            granted = self._queue_for(nbytes)
        except OSError:  # The temporary folder is full or read-only.
            granted = nbytes <= self._free_bytes()
        self.nbytes = nbytes if granted else 0
        return granted

    def give_up(self) -> None:
        if self._file:
            self._file.close()
        self._file, self.nbytes = None, 0

    def _queue_for(self, nbytes: int) -> bool:
        suffix = f"-{self._owner}-{nbytes}"
        with _locked_folder() as folder:
            shared = (path for path in _valid_tickets(folder) if path.name.endswith(suffix))
            own = next(shared, folder / f"{time.monotonic_ns():020}{suffix}")
            self._file = file = own.open("ab", buffering=0)
            fcntl.flock(file, fcntl.LOCK_SH)
        deadline = time.monotonic() + _LONGEST_WAIT_S
        while True:
            with _locked_folder() as folder:
                if own.stat().st_size:  # Another rank of the gang has been granted the memory.
                    return True
                tickets = _valid_tickets(folder)
                claimed = [(path, int(path.name.rpartition("-")[2])) for path in tickets]
                is_late = time.monotonic() > deadline
                ahead = 0 if is_late else sum(size for path, size in claimed if path < own)
                free = self._free_bytes()
                if nbytes + ahead <= free:
                    file.write(b"granted")
                    return True
                # Only memory that is in use under a ticket can be expected to come back.
                in_use = sum(size for path, size in claimed if path.stat().st_size)
                if nbytes > free + in_use or is_late:
                    return False
            self._while_waiting()
            time.sleep(_POLL_S)


@contextmanager
def _locked_folder() -> Iterator[Path]:
    folder = Path(tempfile.gettempdir(), f"npu-farm-memory-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.getuid():
            raise PermissionError(f"{folder} belongs to another user")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield folder
    finally:
        os.close(descriptor)


def _valid_tickets(folder: Path) -> list[Path]:
    """Returns the tickets that a process holds, and deletes the others."""
    valid = []
    for path in folder.glob("[0-9]*-*-*[0-9]"):
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                valid.append(path)
            else:
                path.unlink()
    return valid
