"""Turning signals into a clean stop. Only the command line installs handlers."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from farm.errors import Incomplete
from farm.sweep.stopping import Stop

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def interruptible() -> Iterator[None]:
    """Until `stop_on_signals` is called, a signal ends the block with exit status 3."""
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise Incomplete("the sweep was interrupted") from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stop_on_signals(deadline: datetime | None = None) -> Stop:
    """Call this once the cluster is open, because Ray installs a handler of its own."""
    stop = Stop(deadline)
    for number in _SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
            reason = f"it was stopped by {number.name}"
            signal.signal(number, lambda *_, reason=reason: stop.request(reason))
    return stop
