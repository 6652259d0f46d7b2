"""Taking turns at a card that several executors share, and counting the time that kernels take."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from time import perf_counter  # A plugin may replace the attribute of `time`.


class CardUse:
    def __init__(
        self,
        lock: Path | None = None,
        waiting: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """The executors of one card give the same `lock`. `waiting` surrounds each wait for it."""
        self.seconds = 0.0
        self._lock = lock.open("ab") if lock else None
        self._waiting = waiting

    @contextmanager
    def turn(self) -> Iterator[None]:
        """No other executor's kernel runs during the block, which must wait for its own."""
        if self._lock:  # Unlike `flock`, a child that the kernel forks does not inherit this.
            try:
                fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                with self._waiting():
                    fcntl.lockf(self._lock, fcntl.LOCK_EX)
        start = perf_counter()
        try:
            yield
        finally:
            self.seconds += perf_counter() - start
            if self._lock:
                fcntl.lockf(self._lock, fcntl.LOCK_UN)
