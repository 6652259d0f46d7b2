"""Refusing a case that cannot fit, before anything is allocated."""

import ctypes
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from farm.devices.base import Device
from farm.devices.cpu import available_memory
from farm.errors import TooLarge
from farm.execution.memory_queue import Ticket

_ALWAYS_FITS = 32 << 20
_WORTH_RETURNING = 1 << 30

_TICKET: ContextVar[Ticket | None] = ContextVar("ticket", default=None)


def check_fits(device: Device, *, elements: int, nbytes: int, working_bytes: int = 0) -> None:
    """`elements` and `nbytes` count inputs and outputs together."""
    # The host holds the tensors twice, and the reference's operands and temporaries widened.
    # The guards may make other inputs and goldens, while the case's own are kept.
    on_host = 2 * (2 * nbytes + 2 * max(4 * elements, 2 * nbytes)) + working_bytes
    if on_host < _ALWAYS_FITS:
        return
    ticket = _TICKET.get()
    if not (ticket.wait_for(on_host) if ticket else on_host <= available_memory()):
        raise _too_large("host", on_host, available_memory())
    if nbytes > (free := device.free_memory()):
        raise _too_large("device", nbytes, free)


@contextmanager
def sharing_the_host(owner: str, while_waiting: Callable[[], None]) -> Iterator[None]:
    """Makes `check_fits` wait, in this block, for memory that other executors have claimed.

    The ranks of a gang give the same `owner`, and share one claim.
    """
    ticket = Ticket(owner, while_waiting, available_memory)
    token = _TICKET.set(ticket)
    try:
        yield
    finally:
        _TICKET.reset(token)
        if ticket.nbytes >= _WORTH_RETURNING:  # The next in the queue must find the memory free.
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)
        ticket.give_up()


def _too_large(where: str, needed: int, free: int) -> TooLarge:
    return TooLarge(
        f"too large: needs about {needed / 2**30:.1f} GiB of {where} memory, "
        f"and {free / 2**30:.1f} GiB are free"
    )
