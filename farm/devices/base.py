"""What every kind of device provides."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from farm.cases.specs import MemoryFormat
from farm.enums import StrEnum
from farm.errors import FarmError
from farm.registry import Registry
from farm.socs import Soc

if TYPE_CHECKING:
    from pathlib import Path

    from torch import Tensor

    from farm.profilers.base import Session

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Card:
    """One device as its driver reports it, without opening it."""

    id: int
    """The id that the visibility variable takes."""
    name: str
    soc: Soc | None = None
    health: str | None = None
    temperature_c: float | None = None
    load_percent: float | None = None
    memory_used_mb: int | None = None
    memory_total_mb: int | None = None
    pids: tuple[int, ...] = ()
    """The processes that use it."""
    driver: str | None = None


class Unusable(FarmError):
    """The hardware is there, but the software that drives it is not."""


class CannotOpen(FarmError):
    """One device cannot be opened. That says nothing of the host's other devices."""


class DidNotStart(CannotOpen):
    """The device itself reported an error when it was opened."""


class Fault(StrEnum):
    OUT_OF_MEMORY = "out of memory"
    DEVICE = "device error"


class Device(ABC):
    """The class methods need no torch. An instance is a device opened in this process."""

    kind: ClassVar[str]
    preference: ClassVar[int]
    """The kind that is present with the highest preference is the default."""
    resource: ClassVar[str]
    """Ray's name for it."""
    visibility_variable: ClassVar[str | None] = None
    collective_backend: ClassVar[str]
    clock: ClassVar[str]
    """What `time_us` reads, as named in `timing_method`."""
    has_slow_profiler: ClassVar[bool] = False
    """A session takes seconds, so the cases of a shard share one."""

    soc: str
    """The hardware's family, as results record it."""
    chip: str
    """Its exact model."""
    spent = False
    """This process could not notice another CPU fall-back, so it must run no further case."""

    def __init__(self, index: int = 0) -> None:
        """Opens the `index`-th of the visible devices, or raises FarmError."""
        self.index = index

    @classmethod
    @abstractmethod
    def discover(cls) -> list[Card]:
        """Lists this host's devices.

        If there are none, it raises a FarmError that says what is missing.
        """

    @property
    @abstractmethod
    def name(self) -> str:
        """The name that `torch.device` takes."""

    def put(self, tensor: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
        """Copies a host tensor to the device. Only an NPU has a choice of formats."""
        return tensor.to(self.name, copy=True)

    def owned_bytes(self, tensor: Tensor, memory_format: MemoryFormat | None) -> int | None:
        """Returns how many bytes a kernel may write from the start of this tensor on the device.

        None means that the tensor needs an allocation of its own, so it can have no guard bytes.
        """
        return tensor.nbytes

    def format_of(self, tensor: Tensor) -> MemoryFormat | None:
        """Returns how the device stores the tensor, where it has a choice."""
        return None

    def holds(self, tensor: Tensor) -> bool:
        return tensor.device.type == self.kind

    def fetch(self, tensor: Tensor) -> Tensor:
        """Returns the tensor on the host, which may be the tensor itself."""
        return tensor.detach().cpu()

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def time_us(self, work: Callable[[], object], times: int) -> float:
        """Returns how long it takes to do `work` that many times in a row, until the device is
        idle.
        """

    @abstractmethod
    def start_profiler(self, scratch: Path, *, pipes: bool) -> Session:
        """Only an NPU has counters for its `pipes`."""

    @abstractmethod
    def flush_cache(self) -> None:
        """Pushes a case's tensors out of the device's cache."""

    @property
    @abstractmethod
    def cache_bytes(self) -> int:
        """The size of the cache that is nearest to the device's memory."""

    def release_cached_memory(self) -> None:
        """Makes the allocator give up the freed blocks that it keeps."""
        return

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def peak_memory(self, work: Callable[[], object]) -> int:
        """Returns the most bytes that `work` holds at once, beyond what was allocated before it."""

    def used_by_others(self) -> bool:
        """Says whether another process has this device open."""
        return False

    def classify(self, error: BaseException) -> Fault | None:
        """Returns None for an error that leaves the process and the device sound."""
        import torch

        exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError)
        exhausted |= "can't allocate memory" in str(error)
        return Fault.OUT_OF_MEMORY if exhausted else None

    @contextmanager
    def no_fallback(self) -> Iterator[None]:
        """Raises Unsupported if work in the block was quietly done on the CPU instead."""
        yield

    def versions(self) -> dict[str, str]:
        """Returns the versions of the driver and of the software under torch."""
        return {}

    def probe(self) -> None:
        """Runs a known-good computation.

        It raises on a device or in a process that is not sound.
        """
        import torch

        x = torch.arange(256, dtype=torch.float32).view(16, 16) % 4
        on_device = self.put(x)
        result = self.fetch(on_device @ on_device + on_device)
        self.synchronize()
        if not torch.equal(result, x @ x + x):
            raise FarmError("a small known-good product came out wrong")


DEVICES: Registry[type[Device]] = Registry("device", "farm.devices")


def best_kind() -> str:
    """Returns the most preferred kind of device that this host has."""
    for kind in sorted(DEVICES.names(), key=lambda kind: -DEVICES[kind].preference):
        try:
            DEVICES[kind].discover()
        except Unusable as error:
            log.warning("%s is passed over: %s", kind, error)
        except FarmError as error:
            log.debug("%s", error)
        else:
            return kind
    raise FarmError("no device found")
