"""What passes between a running sweep and other people, through the run's folder."""

import getpass
import os
import socket
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from farm.files import atomic
from farm.files.escaping import printable
from farm.store.folder import RunFolder

_LONGEST_NAME = 200


class Activity(BaseModel):
    """What a running sweep has of its cluster."""

    devices: list[str] = []
    waiting_for: list[str] = []
    """The sweeps that have devices which it could use."""


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def read_activity(folder: RunFolder) -> Activity:
    try:
        return Activity.model_validate_json(folder.activity.read_bytes())
    except (OSError, ValidationError):
        return Activity()


def request_cancellation(folder: RunFolder) -> None:
    atomic.write_text(folder.cancellation, f"{current_user()}@{socket.gethostname()}")


def cancellation(folder: RunFolder) -> str | None:
    """Returns the reason to stop, if someone has cancelled the run."""
    with suppress(OSError):
        # An NFS client remembers that a name was missing, until its folder is opened again.
        if folder.cancellation.name in os.listdir(folder.path):  # noqa: PTH208
            who = "someone"
            with suppress(OSError):  # Its owner's umask may hide it.
                who = folder.cancellation.read_text("utf-8", "replace")[:_LONGEST_NAME].strip()
            return f"it was cancelled by {printable(who)}"
    return None
