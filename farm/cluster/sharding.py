"""Packing tasks into shards, the unit that a device takes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from farm.cases.model import Kind
from farm.cluster.tasks import Task
from farm.socs import Soc

FUNC_SHARD_S = 0.25
"""This is long enough to hide a call to Ray, and leaves no device waiting long at the end."""

LONG_S = 15.0
"""Beside a shard of this length, starting an executor costs little."""

OVERLAPPED_SHARD_S = 10.0
"""A card's executors wait for each other at the end of a shard, so such shards are longer."""

_WORTH_OVERLAPPING_S = 0.01
_SHORT_S = 1.0
_LONGEST_S = 60.0
_MOST_TASKS = 1000


class Need(NamedTuple):
    """What the tasks of a shard have in common."""

    target: Soc
    on_host: bool
    ranks: int
    perf: bool
    alone: bool
    prefer: str | None
    avoid: frozenset[str]
    overlapped: bool = False
    """Several executors of one card work on the shard at the same time."""

    @classmethod
    def of(cls, task: Task) -> "Need":
        case = task.case
        perf, alone = case.kind is Kind.PERF, task.alone or case.isolated
        return cls(task.target, case.on_host, case.ranks, perf, alone, task.prefer, task.avoid)

    @property
    def phase(self) -> int:
        """Earlier phases go first.

        A task that runs alone leaves a usable executor behind. Gangs and perf shards end the
        long-lived executors of their devices, so they wait until those have nothing left to do.
        """
        return 3 if self.perf else 2 if self.ranks > 1 else 0 if self.alone else 1


@dataclass(frozen=True, slots=True)
class Shard:
    need: Need
    tasks: list[Task]
    seconds: float
    in_order: bool = False
    """Its tasks run in one fresh executor, in this order. Those left when it ends are dropped."""

    @classmethod
    def ordered(cls, tasks: Sequence[Task]) -> "Shard":
        need = Need.of(tasks[-1])._replace(alone=True)
        return cls(need, list(tasks), sum(task.estimate_s for task in tasks), in_order=True)


def longest_first(seconds: float) -> float:
    """Returns a sort key that leaves all short work in the order in which it came.

    Measured durations vary from night to night. Sorting short rows by them would gain nothing,
    and a failure that depends on the order of rows would come and go.
    """
    return -seconds if seconds >= _SHORT_S else 0


def pack(tasks: Iterable[Task], devices: int, *, overlap: bool = False) -> Iterator[Shard]:
    groups: defaultdict[Need, list[Task]] = defaultdict(list)
    for task in tasks:
        need = Need.of(task)
        is_plain = not (need.perf or need.alone or need.on_host or need.ranks > 1)
        if overlap and is_plain and task.estimate_s >= _WORTH_OVERLAPPING_S:
            need = need._replace(overlapped=True)
        groups[need].append(task)
    for need, group in groups.items():
        group.sort(key=lambda task: longest_first(task.estimate_s))
        share = sum(task.estimate_s for task in group) / max(devices, 1)
        if need.alone:
            capacity = 0.0
        elif need.perf or need.ranks > 1:
            capacity = min(max(share, LONG_S), _LONGEST_S)
        elif need.overlapped:  # Each of several cards gets a few shards, so that they end together.
            capacity = min(share if devices == 1 else share / 3, OVERLAPPED_SHARD_S)
        else:
            capacity = min(share, FUNC_SHARD_S)
        yield from _filled(need, group, capacity)


def _filled(need: Need, tasks: list[Task], capacity: float) -> Iterator[Shard]:
    start, seconds = 0, 0.0
    for end, task in enumerate(tasks, start=1):
        seconds += task.estimate_s
        if seconds >= capacity or end - start == _MOST_TASKS or end == len(tasks):
            yield Shard(need, tasks[start:end], seconds)
            start, seconds = end, 0.0
