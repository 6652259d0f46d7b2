"""Running a command so that it leaves nothing behind, and neither hangs nor floods its caller."""

import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from farm.errors import describe_exit

_KEPT_BYTES = 32 << 10
"""This many bytes are kept of the start of the output, and as many of its end."""
_POLL_S = 0.5


@dataclass(frozen=True)
class Finished:
    code: int | None
    """The code is negative for a signal, and None if time ran out."""
    log: str
    """The command, then its output and errors together."""
    timeout: float
    output: str = ""
    """The whole standard output, if it was captured. The log then holds only the errors."""

    @property
    def ending(self) -> str:
        if self.code is None:
            return f"was stopped after {self.timeout:g} s"
        return describe_exit(self.code)

    @property
    def last_line(self) -> str:
        """Returns the last line that the command printed, or else how it ended."""
        lines = self.log.strip().splitlines()[1:] or self.output.strip().splitlines()
        return lines[-1][:300] if lines else f"it {self.ending}"


def run_command(
    command: Sequence[str | Path],
    cwd: Path | None,
    timeout: float,
    env: Mapping[str, str] | None = None,
    *,
    capture: bool = False,
    stopped: Callable[[], object] = bool,
) -> Finished:
    """Runs the command in its own session, so that a timeout also ends all of its children.

    Once `stopped` returns something true, the command is ended as if its time had run out.
    """
    shown = " ".join(shlex.join(map(str, command)).splitlines())
    kept = bytearray(f"$ {shown}\n".encode(errors="replace"))
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=output if capture else subprocess.PIPE,
            stderr=subprocess.PIPE if capture else subprocess.STDOUT,
            start_new_session=True,
        )
        pipe = process.stdout or process.stderr
        reader = threading.Thread(target=_keep_both_ends, args=(pipe, kept), daemon=True)
        reader.start()
        code, deadline = None, time.monotonic() + timeout
        try:
            while code is None and (left := deadline - time.monotonic()) > 0 and not stopped():
                with suppress(subprocess.TimeoutExpired):
                    code = process.wait(min(left, _POLL_S))
        finally:
            _kill_family(process)
        reader.join(timeout=2)  # A daemon that the command started may hold the pipe open.
        output.seek(0)
        captured = output.read().decode(errors="replace")
    return Finished(code, kept.decode(errors="replace"), timeout, captured)


def _keep_both_ends(pipe: IO[bytes], kept: bytearray) -> None:
    with pipe:
        while block := pipe.read(_KEPT_BYTES):
            kept += block
            if len(kept) > 2 * _KEPT_BYTES:
                kept[_KEPT_BYTES:-_KEPT_BYTES] = b"\n[...]\n"


def _kill_family(process: "subprocess.Popen[bytes]") -> None:
    """Kills the process's group, and those of its descendants that have left the group."""
    running = process.returncode is None
    descendants = psutil.Process(process.pid).children(recursive=True) if running else []
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    process.wait()
