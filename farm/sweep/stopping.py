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

    def end_by(self, deadline: datetime) -> None:
        """Brings the deadline forward. An earlier one stays."""
        self._deadline = min(self._deadline or deadline, deadline)

    @property
    def reason(self) -> str | None:
        if self._deadline and time.time() >= self._deadline.timestamp():
            self.request("it reached its deadline")
        return self._reason
