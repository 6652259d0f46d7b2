"""The host's processor. One slot is one core."""

import os
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path

import psutil

from farm.devices.base import DEVICES, Card, Device
from farm.profilers.base import Session

_CACHE_LINE = 64


class Cpu(Device):
    kind = "cpu"
    preference = 0
    resource = "CPU"
    collective_backend = "gloo"
    clock = "host-clock"

    def __init__(self, index: int = 0) -> None:
        super().__init__(index)
        self.soc = "cpu"
        self.chip = _model()

    @classmethod
    def discover(cls) -> list[Card]:
        return [Card(slot, _model()) for slot in range(len(os.sched_getaffinity(0)))]

    @property
    def name(self) -> str:
        return "cpu"

    def synchronize(self) -> None:
        """Nothing is queued."""

    def time_us(self, work: Callable[[], object], times: int) -> float:
        start = time.perf_counter_ns()
        for _ in range(times):
            work()
        return (time.perf_counter_ns() - start) / 1000

    def start_profiler(self, scratch: Path, *, pipes: bool) -> Session:
        from farm.profilers.kineto import CpuSession

        return CpuSession()

    def flush_cache(self) -> None:
        self._ballast[::_CACHE_LINE] = bytes(len(self._ballast) // _CACHE_LINE)

    @cached_property
    def _ballast(self) -> bytearray:
        return bytearray(2 * self.cache_bytes)

    @property
    def cache_bytes(self) -> int:
        """It has a limit, since few cores can fill all of a shared cache."""
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        largest = max((int(size.read_text().strip("K\n")) << 10 for size in sizes), default=0)
        return min(max(largest, 32 << 20), 128 << 20)

    def free_memory(self) -> int:
        return available_memory()

    def peak_memory(self, work: Callable[[], object]) -> int:
        """Counts torch's allocations, as on a card. Resident size hides memory that is reused."""
        from farm.profilers.kineto import events_of, started

        profiler = started(profile_memory=True)
        try:
            work()
        finally:
            profiler.__exit__(None, None, None)
        return max(accumulate((event.nbytes() for event in events_of(profiler)), initial=0))


def available_memory(group: Path = Path("/sys/fs/cgroup")) -> int:
    """Returns the host's free memory, or what a container's limit leaves.

    The page cache counts as free.
    """
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # No control group, or no limit on it.
        used = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
        free = min(free, int((group / "memory.max").read_text()) - int(used["anon"]))
    return free


@cache
def _model() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


DEVICES.add(Cpu.kind, Cpu)
