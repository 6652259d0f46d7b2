"""Refusing a case that cannot fit, before anything is allocated."""

from farm.devices.base import Device
from farm.devices.cpu import available_memory
from farm.errors import TooLarge

_ALWAYS_FITS = 32 << 20


def check_fits(device: Device, *, elements: int, nbytes: int, working_bytes: int = 0) -> None:
    """`elements` and `nbytes` count inputs and outputs together."""
    # The host holds the tensors twice, and the reference's operands and temporaries widened.
    on_host = 2 * nbytes + 2 * max(4 * elements, 2 * nbytes) + working_bytes
    if on_host < _ALWAYS_FITS:
        return
    for where, needed, free in (
        ("host", on_host, available_memory()),
        ("device", nbytes, device.free_memory()),
    ):
        if needed > free:
            raise TooLarge(
                f"too large: needs about {needed / 2**30:.1f} GiB of {where} memory, "
                f"and {free / 2**30:.1f} GiB are free"
            )
