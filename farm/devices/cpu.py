"""The host's processor. One slot is one core."""

import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from farm.devices.base import DEVICES, Card, Device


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
        bytearray(b"\1") * (128 << 20)

    def free_memory(self) -> int:
        return psutil.virtual_memory().available

    def peak_memory(self, work: Callable[[], object]) -> int:
        before = psutil.Process().memory_info().rss
        work()
        return max(0, psutil.Process().memory_info().rss - before)


def _model() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


DEVICES.add(Cpu.kind, Cpu)
