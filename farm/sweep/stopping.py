"""Asking a sweep to stop early."""

import time
from datetime import datetime


class Stop:
    """A signal handler or another thread may call `request`. The sweep polls `reason`."""

    def __init__(self, deadline: datetime | None = None) -> None:
        self._deadline = deadline
        self._reason: str | None = None

    def request(self, reason: str) -> None:
        self._reason = self._reason or reason

    @property
    def reason(self) -> str | None:
        if self._deadline and time.time() >= self._deadline.timestamp():
            self.request("it reached its deadline")
        return self._reason
