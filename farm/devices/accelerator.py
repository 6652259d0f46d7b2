"""What NPUs and GPUs share, since `torch.npu` mirrors `torch.cuda`."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar

from farm.devices.base import CannotOpen, Card, Device, DidNotStart, Fault
from farm.errors import FarmError, describe

if TYPE_CHECKING:
    from torch import Tensor

_WAIT_JITTER_US = 50
_LOOK_SHARE = 0.05
"""The most of an executor's time that goes to asking the driver's tool, which can take seconds."""


class Accelerator(Device):
    clock = "device-events"
    visibility_variable: ClassVar[str]
    out_of_memory: ClassVar[re.Pattern[str]]
    device_error: ClassVar[re.Pattern[str]]
    """After one of these, every later call in the process fails too."""

    def __init__(self, index: int = 0) -> None:
        import torch

        super().__init__(index)
        self.runtime: Any = getattr(torch, self.kind)
        if index >= (count := self.runtime.device_count()):
            raise CannotOpen(f"torch sees {count} {self.kind} devices{self._restriction()}")
        try:
            self.runtime.set_device(index)
            self.chip = self.runtime.get_device_name(index)
        except RuntimeError as error:
            kind = DidNotStart if self.device_error.search(str(error)) else CannotOpen
            raise kind(f"{self.name} cannot be opened: {describe(error)}") from error
        self._card: Card | None = None
        self._next_look = 0.0

    @classmethod
    def _restriction(cls) -> str:
        value = os.environ.get(cls.visibility_variable)
        return "" if value is None else f" with {cls.visibility_variable}={value}"

    @classmethod
    def listed(cls) -> list[Card]:
        """Returns the visible cards, as quickly as they can be had."""
        return cls.discover()

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.index}"

    @property
    def card(self) -> Card | None:
        """Returns what the driver's tool said of this device a short while ago, if it answered."""
        if (start := time.monotonic()) >= self._next_look:
            try:
                self._card = self.listed()[self.index]
            except (FarmError, IndexError):
                self._card = None
            self._next_look = start + (time.monotonic() - start) / _LOOK_SHARE
        return self._card

    def used_by_others(self) -> bool:
        """In a container the driver lists the host's pids, so they are counted: one is ours."""
        card = self.card
        return card is not None and len(set(card.pids)) > 1

    def synchronize(self) -> None:
        self.runtime.synchronize(self.index)

    def time_us(self, work: Callable[[], object], times: int) -> float:
        """An event waits only for its own stream, so the wait for the other streams is added."""
        start, end, idle, again = (self.runtime.Event(enable_timing=True) for _ in range(4))
        start.record()
        for _ in range(times):
            work()
        end.record()
        for event in (idle, again):
            self.synchronize()
            event.record()
        self.synchronize()
        for event in (end, idle, again):
            event.synchronize()
        # The second wait finds the device idle, so it shows what a wait itself costs.
        own, wait, overhead = (
            float(first.elapsed_time(second)) * 1000
            for first, second in pairwise((start, end, idle, again))
        )
        return own + (wait - overhead if wait > 2 * overhead + _WAIT_JITTER_US else 0)

    def flush_cache(self) -> None:
        self._ballast.zero_()

    @cached_property
    def _ballast(self) -> Tensor:
        import torch

        return torch.empty(2 * self.cache_bytes, dtype=torch.int8, device=self.name)

    @property
    def cache_bytes(self) -> int:
        properties = self.runtime.get_device_properties(self.index)
        return int(getattr(properties, "L2_cache_size", 0)) or 192 << 20

    def release_cached_memory(self) -> None:
        self.runtime.empty_cache()

    def free_memory(self) -> int:
        self.release_cached_memory()
        return int(self.runtime.mem_get_info(self.index)[0])

    def peak_memory(self, work: Callable[[], object]) -> int:
        self.synchronize()
        self.runtime.reset_peak_memory_stats(self.index)
        before = self.runtime.memory_allocated(self.index)
        work()
        self.synchronize()
        return int(self.runtime.max_memory_allocated(self.index) - before)

    def classify(self, error: BaseException) -> Fault | None:
        if self.out_of_memory.search(str(error)):
            return Fault.OUT_OF_MEMORY
        return Fault.DEVICE if self.device_error.search(str(error)) else super().classify(error)

    def versions(self) -> dict[str, str]:
        card = self.card
        return {"driver": card.driver} if card and card.driver else {}
