"""Running a command so that it leaves nothing behind, and neither hangs nor floods its caller."""

import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

_KEPT_BYTES = 32 << 10
"""Of the start of the output, and again of its end."""


@dataclass(frozen=True)
class Finished:
    code: int | None
    """Negative for a signal. None if time ran out."""
    log: str
    """The command, then its output and errors together."""
    timeout: float

    @property
    def ending(self) -> str:
        if self.code is None:
            return f"was stopped after {self.timeout:g} s"
        if self.code < 0:
            return f"died of signal {-self.code} ({signal.strsignal(-self.code)})"
        return f"exited with status {self.code}"


def run(
    command: Sequence[str | Path],
    cwd: Path,
    timeout: float,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """In a session of its own, where no terminal can stop it and a timeout reaches all of it."""
    kept = bytearray(f"$ {shlex.join(map(str, command))}\n".encode(errors="replace"))
    process = subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    reader = threading.Thread(target=_keep_both_ends, args=(process.stdout, kept), daemon=True)
    reader.start()
    code = None
    try:
        with suppress(subprocess.TimeoutExpired):
            code = process.wait(timeout)
    finally:
        _kill_family(process)
    reader.join(timeout=2)  # A daemon that the command started may hold the pipe open.
    return Finished(code, kept.decode(errors="replace"), timeout)


def _keep_both_ends(pipe: IO[bytes], kept: bytearray) -> None:
    with pipe:
        while block := pipe.read(_KEPT_BYTES):
            kept += block
            if len(kept) > 2 * _KEPT_BYTES:
                kept[_KEPT_BYTES:-_KEPT_BYTES] = b"\n[...]\n"


def _kill_family(process: "subprocess.Popen[bytes]") -> None:
    """Its group, and those of its descendants that have left the group."""
    running = process.returncode is None
    descendants = psutil.Process(process.pid).children(recursive=True) if running else []
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    process.wait()
