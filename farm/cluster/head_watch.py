"""Ending the driver, with the right status, when the cluster's head is gone.

Calls to a dead head block, and after a minute (by default) Ray itself ends the process with
status 1, which would read as a failed case. The journal already holds what has finished.
"""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import ray

log = logging.getLogger(__name__)

_RAYS_PATIENCE_S = float(os.environ.get("RAY_gcs_rpc_server_reconnect_timeout_s", 60))  # noqa: SIM112
_ASK_EVERY_S = _RAYS_PATIENCE_S / 12
_PATIENCE_S = _RAYS_PATIENCE_S * 2 / 3
_INCOMPLETE = 3


@contextmanager
def watching() -> Iterator[None]:
    ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(ended,), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _watch(ended: threading.Event) -> None:
    while not ended.wait(_ASK_EVERY_S):
        timer = threading.Timer(_PATIENCE_S, _give_up)
        timer.start()
        ray.nodes()
        timer.cancel()


def _give_up() -> None:
    log.error("the cluster's head no longer answers; `farm run --resume` runs the rest")
    os._exit(_INCOMPLETE)
