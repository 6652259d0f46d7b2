"""The exceptions that cross package borders, and words for what went wrong."""

import signal


class FarmError(Exception):
    """Bad usage or unreadable input. The message is written for the user."""


class Incomplete(FarmError):
    """Something that was asked for has no result, or its result cannot be read."""


class BadCell(FarmError):
    """One cell cannot be read. This makes its own row invalid, and no other."""

    def __init__(self, column: str, cause: str) -> None:
        super().__init__(column, cause)

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


class Unsupported(Exception):
    """The case is sound, but its operator or mode does not exist here."""


class RuntimeFault(Exception):
    """The software around the kernel has failed, so the kernel gets no verdict."""


class TooLarge(Exception):
    """The case would not fit in memory. This is raised before anything is allocated."""


def shown(value: object) -> str:
    """Quotes a value, briefly enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def describe(error: BaseException) -> str:
    """Returns an exception on one line, fit for a result's reason."""
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


def describe_exit(code: int) -> str:
    """Returns how a process ended. A negative code is a signal's."""
    if code >= 0:
        return f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}  # Real-time ones have none.
    return f"was killed by {names.get(-code, f'signal {-code}')}"
