"""The file that receives what a child process prints, and its stack if it crashes or hangs."""

import faulthandler
import os
import re
import signal
from pathlib import Path

STACK_SIGNAL = signal.SIGUSR2
"""A process that has called `redirect_output` prints its stack on this signal, and ends."""

_MOST_BYTES = 16_000


def redirect_output(log: Path) -> int:
    """Sends this process's output and errors to `log`. Returns the file's descriptor."""
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    faulthandler.enable(descriptor)
    # With `chain`, the signal ends the process. Otherwise it could wake a hung case to pass.
    faulthandler.register(STACK_SIGNAL, descriptor, chain=True)
    return descriptor


def read_log(log: Path) -> str:
    """Returns the whole log, or the start and the end of a long one."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        text = file.read(_MOST_BYTES // 2)
        if log.stat().st_size > _MOST_BYTES:
            file.seek(-_MOST_BYTES // 2, os.SEEK_END)
            text += b"\n[...]\n"
        text += file.read(_MOST_BYTES // 2)
    return re.sub(r"\nExtension modules: .*", "", text.decode(errors="replace"))
