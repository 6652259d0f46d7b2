"""Leaving nothing behind, even after SIGKILL.

Processes carry a mark in their environment, which their descendants inherit whatever session
they move to. A reaper is a small detached process that waits for its owner's end of a pipe to
close, kills whatever carries the mark, and removes the owner's temporary folder.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

MARK = "FARM_MARK"
_PR_SET_PDEATHSIG = 1
_IPC_RMID = 0


class Reaper:
    def __init__(self, mark: str, folder: Path) -> None:
        read_end, self._write_end = os.pipe()
        environment = {name: value for name, value in os.environ.items() if name != MARK}
        command = [sys.executable, "-I", "-S", __file__, mark, str(folder)]
        subprocess.run(
            command,
            stdin=read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
            check=True,
        )
        os.close(read_end)

    def dismiss(self) -> None:
        os.close(self._write_end)


def kill_marked(mark: str) -> list[int]:
    """Kills the processes whose mark starts with `mark`, and gives their pids."""
    wanted, pids = f"{MARK}={mark}".encode(), []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if wanted in (process / "environ").read_bytes() and int(process.name) != os.getpid():
                os.kill(int(process.name), signal.SIGKILL)
                pids.append(int(process.name))
    return pids


def clean_up(mark: str, folder: Path) -> None:
    for _ in range(100):
        if not kill_marked(mark):
            break
        time.sleep(0.02)
    remove_shared_memory(mark, folder.glob("*/pid"))
    shutil.rmtree(folder, ignore_errors=True)


def remove_shared_memory(mark: str, pid_files: Iterable[Path]) -> None:
    """Removes what killed processes left in the kernel, where it would stay until a reboot.

    Those are the semaphores whose name holds `mark`, and the System V segments that each process
    created after it wrote its pid file. The file is removed too, since the pid will be reused.
    """
    for semaphore in Path("/dev/shm").glob(f"sem.*{mark}*"):
        with suppress(OSError):
            semaphore.unlink()
    for pid_file in pid_files:
        with suppress(OSError):
            pid, since = pid_file.read_text(), int(pid_file.stat().st_mtime)
            pid_file.unlink()
            header, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
            for segment in (dict(zip(header, row, strict=False)) for row in rows):
                if segment["cpid"] == pid and int(segment["ctime"]) >= since:
                    ctypes.CDLL(None).shmctl(int(segment["shmid"]), _IPC_RMID, None)


def die_with_parent() -> None:
    """Ray's actors would otherwise outlive a killed raylet, and keep their devices."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__" and os.fork() == 0:  # As an orphan, Ray does not kill it with its owner.
    sys.stdin.read()
    clean_up(sys.argv[1], Path(sys.argv[2]))
