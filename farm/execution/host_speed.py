"""How fast the host is just now, as the time of some work that never changes."""

import time
from functools import cache

import numpy as np

_SAMPLES = 7


def fixed_work_us() -> float:
    """Times work that uses the interpreter, arithmetic and memory.

    Stored results are compared by this time, so the work must stay as it is.
    """
    source, target = _arrays()
    samples = []
    for _ in range(_SAMPLES + 1):
        start = time.perf_counter_ns()
        sum(range(10_000))
        for _ in range(20):
            np.sqrt(source[:4096], out=target[:4096])
        np.add(source, source, out=target)
        samples.append((time.perf_counter_ns() - start) / 1000)
    return float(np.median(samples[1:]))  # The first sample fills the caches.


@cache
def _arrays() -> tuple[np.ndarray, np.ndarray]:
    return np.full(1 << 18, 2.0), np.zeros(1 << 18)
