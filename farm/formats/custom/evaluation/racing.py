"""Timing two models in turns, on inputs that neither has seen before."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, cast

from farm.devices.base import Device
from farm.execution.timing import Work, measure
from farm.formats.custom.evaluation.models import rolled, tensors
from farm.outcome import Timing
from farm.settings import TimingSettings

Model = Callable[..., object]

_SCHEDULING = Path("/proc/thread-self/schedstat")


def race(
    device: Device, settings: TimingSettings, custom: Model, reference: Model, inputs: Sequence[Any]
) -> Timing:
    changing = cast(Device, _ChangingInputs(device, inputs, cold=settings.cache == "cold"))
    return measure(
        changing, settings, partial(custom, *inputs), ("Model", partial(reference, *inputs))
    )


class _ChangingInputs:
    """A device that moves the inputs' values before each execution, while its clock is stopped.

    So remembering answers gains an operator nothing.
    """

    def __init__(self, device: Device, inputs: Sequence[Any], *, cold: bool) -> None:
        self.clock = f"{device.clock}/single-calls"
        self._device, self._cold = device, cold
        floats = (tensor for tensor in tensors(inputs) if tensor.is_floating_point())
        self._originals = [(tensor, tensor.clone()) for tensor in floats]
        self._executions = count(3)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def time_us(self, work: Work, times: int) -> float:
        return sum(self._once(work) for _ in range(times))

    def flush_cache(self) -> None:
        """The flush must wait until the inputs have been moved."""

    def _once(self, work: Work) -> float:
        places = next(self._executions)
        for tensor, original in self._originals:
            tensor.copy_(rolled(original, places))
        if self._cold:
            self._device.flush_cache()
        self._device.synchronize()
        if self._device.kind != "cpu":
            return self._device.time_us(work, 1)
        queued, computed = _queued_ns(), time.process_time_ns()
        elapsed = self._device.time_us(work, 1)
        computed, queued = time.process_time_ns() - computed, _queued_ns() - queued
        # On a busy host the slower model loses its core more often, which would inflate the
        # speedup. Time in which the process's own threads were running is never taken off.
        return max(elapsed - queued / 1000, min(elapsed, computed / 1000))


def _queued_ns() -> int:
    """Returns how long this thread has waited for a core, where the kernel keeps count."""
    return int(_SCHEDULING.read_text().split()[1]) if _SCHEDULING.exists() else 0
