"""Kernel times from torch's own profiler, on the CPU and on a GPU."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd.profiler import profile, record_function

from farm.profilers.base import Launch, MarkedSession, Session

_STEP = "farm: step"


def started(**options: Any) -> profile:
    """Returns a profiler that records until its `__exit__` is called."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or it announces every start and stop.
    profiler = profile(use_kineto=True, **options)
    profiler.__enter__()
    return profiler


def events_of(profiler: profile) -> list[Any]:
    """Returns the events in order. One that holds others comes before them."""
    assert profiler.kineto_results
    events = profiler.kineto_results.events()
    return sorted(events, key=lambda event: (event.start_ns(), -event.duration_ns()))


class CpuSession(Session):
    """The outermost operators stand for kernels."""

    def __init__(self) -> None:
        self._profiler = started()
        self._steps = 0

    def record(self, work: Callable[[], object]) -> int:
        self._steps += 1
        with record_function(_STEP):
            work()
        return self._steps - 1

    def stop(self) -> None:
        self._profiler.__exit__(None, None, None)

    def read(self) -> list[list[Launch]]:
        steps: list[list[Launch]] = []
        step_end = operator_end = 0
        for event in events_of(self._profiler):
            start, end = event.start_ns(), event.start_ns() + event.duration_ns()
            if event.name() == _STEP:
                steps.append([])
                step_end, operator_end = end, start
            elif operator_end <= start < step_end:
                steps[-1].append(Launch(event.name(), "CPU", (end - start) / 1000))
                operator_end = end
        return steps


class CudaSession(MarkedSession):
    def __init__(self, synchronize: Callable[[], None]) -> None:
        super().__init__(synchronize)
        self._profiler = started(use_device="cuda")

    def launch_marker(self) -> None:
        torch.cuda._sleep(1)

    def stop(self) -> None:
        self._profiler.__exit__(None, None, None)

    def launches(self) -> Iterator[Launch | None]:
        for event in events_of(self._profiler):
            if event.device_type().name == "CUDA" and not event.is_user_annotation():
                name = event.name()
                core = "COPY" if name.startswith(("Memcpy", "Memset")) else "SM"
                yield (
                    None
                    if "spin_kernel" in name
                    else Launch(name, core, event.duration_ns() / 1000)
                )
