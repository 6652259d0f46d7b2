"""Keeping a forked child out of the farm's own code."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn


@contextmanager
def ending_forked_children() -> Iterator[None]:
    """Ends a child that was forked in the block when it leaves the block.

    The child has a copy of the farm's stack. If it returned or raised into that, it would report
    an outcome of its own and go on with the next cases.
    """
    parent = os.getpid()
    try:
        yield
    except BaseException as error:
        if os.getpid() != parent:
            _exit(_exit_status(error))
        raise
    if os.getpid() != parent:
        _exit(0)


def _exit_status(error: BaseException) -> int:
    """Returns the status with which Python itself would exit."""
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        return (error.code or 0) & 0xFF
    traceback.print_exception(error)
    return 1


def _exit(status: int) -> NoReturn:
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)
