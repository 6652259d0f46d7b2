"""Dividing a cluster's devices among its sweeps. This module uses neither Ray nor a clock.

Every driver works this out for itself, from the same notices. Ray grants a device to one holder
at a time, so drivers that briefly disagree lose only time.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

TURN_S = 60.0
"""How long a sweep runs before it makes room for one of its priority that has no device."""
PATIENCE_S = 600.0
"""A sweep that has had no device for this long gets a turn, whatever its priority."""

Site = str
"""Names the devices of one kind on one node."""


@dataclass(frozen=True)
class Demand:
    """What one sweep wants and has of one site's devices."""

    least: int = 0
    """It can start nothing with fewer."""
    most: int = 0
    held: int = 0
    """These include the unusable ones."""
    unusable: int = 0


@dataclass(frozen=True)
class SweepNotice:
    """What a sweep tells the others."""

    key: str
    name: str
    priority: int
    position: int
    """Its place in the line. Among sweeps of one priority, the lowest goes first."""
    idle: bool
    """It has work, and runs none."""
    overdue: bool
    demands: dict[Site, Demand]


def divide(devices: Mapping[Site, int], notices: Sequence[SweepNotice]) -> dict[Site, Counter[str]]:
    """Returns how many usable devices of each site each sweep may hold, by its key.

    A sweep gets at least its `least` or nothing, so no two wait for each other's part of a gang.
    """
    shares: dict[Site, Counter[str]] = {}
    elsewhere: Counter[str] = Counter()
    for site in sorted(devices):
        present = [notice for notice in notices if site in notice.demands]
        shares[site] = _divide_site(site, devices[site], present, elsewhere)
    return shares


def _divide_site(
    site: Site, devices: int, notices: Sequence[SweepNotice], elsewhere: Counter[str]
) -> Counter[str]:
    """`elsewhere` counts the devices that each sweep has work for, and is brought up to date."""
    demands = {notice.key: notice.demands[site] for notice in notices}
    usable = devices - sum(demand.unusable for demand in demands.values())
    shares: Counter[str] = Counter()

    def grant(key: str, count: int) -> bool:
        if fits := 0 < count <= usable - shares.total():
            shares[key] += count
        return fits

    def grow(key: str) -> bool:
        return grant(key, min(demands[key].least, demands[key].most - shares[key]))

    line = sorted(notices, key=lambda notice: (notice.position, notice.key))
    for notice in line:
        if notice.overdue:
            grow(notice.key)
    for priority in sorted({notice.priority for notice in line}, reverse=True):
        keys = [notice.key for notice in line if notice.priority == priority]
        while keys:
            key = min(keys, key=lambda key: (shares[key], elsewhere[key]))
            if not grow(key):
                keys.remove(key)
    elsewhere.update(shares)
    # A device that nobody needs stays where its executor is warm.
    for key in (notice.key for notice in line):
        spare = demands[key].held - demands[key].unusable - shares[key]
        grant(key, min(spare, usable - shares.total()))
    return shares


class Turns:
    """One sweep's place in the line."""

    def __init__(self, priority: int) -> None:
        self.position = 0
        self.overdue = False
        self._priority = priority
        self._idle_s = self._running_s = 0.0

    def advance(
        self, seconds: float, others: Sequence[SweepNotice], *, running: bool, idle: bool
    ) -> None:
        """`others` are the sweeps that want devices which this one wants too."""
        self._idle_s = self._idle_s + seconds if idle else 0
        self._running_s += seconds * running
        if self._idle_s >= PATIENCE_S and not self.overdue:
            self.overdue, self._running_s = True, 0
        is_awaited = any(other.idle and other.priority == self._priority for other in others)
        if not self.position or (self._running_s >= TURN_S and (self.overdue or is_awaited)):
            self.position = 1 + max([self.position, *(other.position for other in others)])
            self.overdue, self._running_s = False, 0
