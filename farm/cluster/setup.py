"""What a sweep tells the cluster. The cluster knows neither its job nor its store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from farm.cases.model import CaseFile
from farm.peaks import Peaks
from farm.process.environment import Environment
from farm.settings import Settings
from farm.socs import Soc


class Quarantine(Protocol):
    """The list of devices that are out of use. It outlives the sweep."""

    def device_ids(self) -> set[str]: ...

    def add(self, device_id: str, reason: str, soc: Soc | None) -> None:
        """Takes a device out of use. It may raise OSError."""


class KnownPeaks(Protocol):
    """What each chip can do at best. It outlives the sweep."""

    def are_due(self, chip: str) -> bool:
        """Says whether the chip's peaks should be measured."""

    def add(self, chip: str, peaks: Peaks) -> None:
        """It may raise OSError."""

    def give_up(self, chip: str) -> None:
        """The chip's peaks are then no longer due in this sweep."""


@dataclass(frozen=True)
class SweepSetup:
    kind: str
    """The kind of device under test."""
    settings: Settings
    environments: Mapping[Soc, Environment]
    """What an executor starts with, for each SoC."""
    targets: Sequence[Soc]
    plugins: Sequence[CaseFile]
    quarantine: Quarantine
    workers: int | None = None
    """The most devices to use on each node."""
    memory_limit_gb: float | None = None
    node_wait_s: float = 0
    allow_mixed_builds: bool = False
    operators: frozenset[str] = frozenset()
    """The operators that the sweep's rows name."""
    artifacts: CaseFile | None = None
    """The archive of the build under test. Each node unpacks it into its $FARM_BUILD."""
    peaks: KnownPeaks | None = None
    executors_per_card: int | None = None
    """None leaves it to the number of cores that each card has."""
    name: str = ""
    """What the other sweeps of the cluster call it."""
    priority: int = 0
