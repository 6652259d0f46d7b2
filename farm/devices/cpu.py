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

    def flush_cache(self) -> None:
        self._ballast[::_CACHE_LINE] = bytes(len(self._ballast) // _CACHE_LINE)

    @cached_property
    def _ballast(self) -> bytearray:
        """Returns a buffer of twice the largest cache, up to a limit: few cores can fill all of
        a shared one.
        """
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        largest = max((int(size.read_text().strip("K\n")) << 10 for size in sizes), default=0)
        return bytearray(min(max(2 * largest, 64 << 20), 256 << 20))

    def free_memory(self) -> int:
        return available_memory()

    def peak_memory(self, work: Callable[[], object]) -> int:
        """Counts torch's allocations, as on a card. Resident size hides memory that is reused."""
        from torch.autograd.profiler import profile

        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or it announces every start and stop.
        with profile(profile_memory=True) as profiler:
            work()
        assert profiler.kineto_results
        events = sorted(profiler.kineto_results.events(), key=lambda event: event.start_ns())
        return max(accumulate((event.nbytes() for event in events), initial=0))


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
