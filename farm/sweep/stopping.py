"""Asking a sweep to stop early."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime


class Stop:
    """A signal handler or another thread may call `request`. The sweep polls `reason`."""

    def __init__(self, deadline: datetime | None = None) -> None:
        self._deadline = deadline
        self._reason: str | None = None
        self._sources: list[Callable[[], str | None]] = []

    def request(self, reason: str) -> None:
        self._reason = self._reason or reason

    def end_by(self, deadline: datetime) -> None:
        """Brings the deadline forward. An earlier one stays."""
        self._deadline = min(self._deadline or deadline, deadline)

    @contextmanager
    def watching(self, source: Callable[[], str | None]) -> Iterator[None]:
        """Within the block, the sweep also stops once `source` returns a reason."""
        self._sources.append(source)
        try:
            yield
        finally:
            self._sources.remove(source)

    @property
    def reason(self) -> str | None:
        if self._deadline and time.time() >= self._deadline.timestamp():
            self.request("it reached its deadline")
        for source in self._sources:
            if reason := source():
                self.request(reason)
        return self._reason
