"""What a device's profiler provides: the kernels that each recorded execution launched."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from farm.errors import FarmError

EXPORT_S = 300
"""The time that a profiler has to export the data of one session."""


class Launch(NamedTuple):
    name: str
    core: str
    us: float
    """This is NaN if the profiler gave no duration."""
    pipes: Mapping[str, float] = {}
    """The share of its core's cycles for which each pipe was busy."""


class NoProfile(FarmError):
    """The profiler failed. That is no fault of a kernel."""


class Session(ABC):
    """It records from the moment that it is made."""

    @abstractmethod
    def record(self, work: Callable[[], object]) -> int:
        """Does the work once and waits for it. Returns the number of this step."""

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def read(self) -> list[list[Launch]]:
        """Returns the launches by step, once, after `stop`. Raises NoProfile."""


class MarkedSession(Session):
    """A card's trace knows no steps, so a kernel of the farm's own marks both ends of each."""

    def __init__(self, synchronize: Callable[[], None]) -> None:
        self._synchronize = synchronize
        self._markers = 0

    @abstractmethod
    def launch_marker(self) -> None: ...

    @abstractmethod
    def launches(self) -> Iterable[Launch | None]:
        """Returns all launches in the order of their starts, with None for each marker."""

    def record(self, work: Callable[[], object]) -> int:
        self._mark()
        step = self._markers
        work()
        self._mark()
        return step

    def read(self) -> list[list[Launch]]:
        steps: list[list[Launch]] = [[]]
        for launch in self.launches():
            if launch:
                steps[-1].append(launch)
            else:
                steps.append([])
        if (found := len(steps) - 1) != self._markers:
            raise NoProfile(
                f"its trace has {found} marker kernels, and {self._markers} were launched"
            )
        return steps

    def _mark(self) -> None:
        """The waits keep the kernels of other streams on their own side of the marker."""
        self._synchronize()
        self.launch_marker()
        self._markers += 1
        self._synchronize()
