"""Deciding which device takes which shard. This module uses neither Ray nor a clock."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from farm.cluster.sharding import LONG_S, Need, Shard, longest_first, pack
from farm.cluster.tasks import Task
from farm.socs import Soc

HOST = "cpu"


def device_id(node: str, kind: str, number: int) -> str:
    return f"{node}:{kind}:{number}"


@dataclass(frozen=True)
class Slot:
    """One device, or one core of a host."""

    id: str
    node: str
    kind: str
    soc: Soc | None
    """It takes the rows of this SoC. None means any SoC, as on a CPU node without a label."""


@dataclass(frozen=True)
class Assignment:
    shard: Shard
    slots: tuple[Slot, ...]
    """There is one for each rank. Any further slots must stay idle meanwhile."""


_Queue = list[tuple[float, int, Shard]]


class Scheduler:
    """Idle devices pull shards, the long ones first and then the rest by phase."""

    def __init__(self, device_kind: str, *, overlap: bool = False) -> None:
        self._overlap = overlap
        self._kind = device_kind
        self._slots: dict[str, Slot] = {}
        self._by_node: defaultdict[str, list[Slot]] = defaultdict(list)
        self._idle: dict[str, Slot] = {}
        self._busy: set[str] = set()
        self._last_target: dict[str, Soc] = {}
        self._queues: defaultdict[str | None, dict[Need, _Queue]] = defaultdict(dict)
        """The waiting shards, by preferred device and by need. An empty queue is removed."""
        self._order = itertools.count()
        self.slots_to_come = 0
        """Other sweeps have these for now. Tasks are packed so that there are shards for them."""
        self.cores_for_timing: dict[str, int] = {}
        """For each node that other sweeps use too, the CPU slots that a timing must have."""

    def add_slot(self, slot: Slot) -> None:
        self._slots[slot.id] = slot
        self._by_node[slot.node].append(slot)
        if slot.id not in self._busy:
            self._idle[slot.id] = slot

    def remove_slot(self, slot: Slot) -> None:
        if self._slots.pop(slot.id, None):
            self._by_node[slot.node].remove(slot)
            self._idle.pop(slot.id, None)

    def submit(self, tasks: Iterable[Task]) -> None:
        for shard in pack(tasks, len(self._slots) + self.slots_to_come, overlap=self._overlap):
            self.submit_shard(shard)

    def submit_shard(self, shard: Shard) -> None:
        queue = self._queues[shard.need.prefer].setdefault(shard.need, [])
        heapq.heappush(queue, (longest_first(shard.seconds), next(self._order), shard))

    def release(self, assignment: Assignment) -> None:
        for slot in assignment.slots:
            self._busy.discard(slot.id)
            if slot.id in self._slots:
                self._idle[slot.id] = self._slots[slot.id]

    def waiting(self) -> list[Need]:
        return [need for queues in self._queues.values() for need in queues]

    def is_busy(self, slot: Slot) -> bool:
        return slot.id in self._busy

    def wanted(self, like: Slot, limit: int) -> tuple[int, int]:
        """Returns the fewest such slots that a waiting shard needs, and how many all of them do.

        Shards that need more than `limit` slots are left out.
        """
        widths = [
            (limit if need.perf and like.kind == HOST else need.ranks, len(queue))
            for queues in self._queues.values()
            for need, queue in queues.items()
            if self._serves(like, need) and need.ranks <= limit
        ]
        return min(widths, default=(0, 0))[0], sum(width * shards for width, shards in widths)

    def kind_for(self, need: Need) -> str:
        return HOST if need.on_host else self._kind

    def assign(self) -> list[Assignment]:
        """Returns all that can start now. A device takes another's preferred shard only last."""
        assignments = []
        for stealing in (False, True):
            for slot in list(self._idle.values()) if any(self._queues.values()) else ():
                owners = list(self._queues) if stealing else [slot.id, None]
                if slot.id in self._idle and (assignment := self._pull(slot, owners)):
                    assignments.append(assignment)
        return assignments

    def _pull(self, slot: Slot, owners: list[str | None]) -> Assignment | None:
        def urgency(need: Need) -> tuple[int, bool, bool, float]:
            # Another target may need another environment, and so another executor.
            switches = need.target != self._last_target.get(slot.id, need.target)
            seconds = self._queues[need.prefer][need][0][2].seconds
            phase = need.phase
            if seconds >= LONG_S:
                # Started late, it would end last. One that takes several devices has them while
                # they are still idle together.
                phase = -2 if self._takes_several(slot, need) else -1
            return phase, need.prefer != slot.id, switches, -seconds

        needs = [need for owner in owners for need in self._queues.get(owner, ())]
        need = min(
            (need for need in needs if self._may_take(slot, need)), key=urgency, default=None
        )
        if need is None:
            return None
        # A gang is taken whole or not at all. Its devices wait for each other, holding nothing,
        # and each is only ever behind a shard that is running: so no deadlock, and no starving.
        slots = self._slots_for(slot, need)
        if slots is None:
            return None
        queue = self._queues[need.prefer][need]
        shard = heapq.heappop(queue)[2]
        if not queue:
            del self._queues[need.prefer][need]
        for member in slots:
            del self._idle[member.id]
            self._busy.add(member.id)
            self._last_target[member.id] = need.target
        return Assignment(shard, slots)

    def _serves(self, slot: Slot, need: Need) -> bool:
        return slot.kind == self.kind_for(need) and (
            need.on_host or slot.soc in (None, need.target)
        )

    def _fits(self, slot: Slot, need: Need) -> bool:
        width = need.ranks
        if need.perf and slot.kind == HOST:
            width = max(width, self.cores_for_timing.get(slot.node, 1))
        return self._serves(slot, need) and (width == 1 or len(self._peers(slot, need)) >= width)

    def _may_take(self, slot: Slot, need: Need) -> bool:
        if not self._fits(slot, need):
            return False
        return slot.id not in need.avoid or not any(
            other.id not in need.avoid and self._fits(other, need) for other in self._slots.values()
        )

    def _peers(self, slot: Slot, need: Need) -> list[Slot]:
        return [peer for peer in self._by_node[slot.node] if self._serves(peer, need)]

    def _takes_several(self, slot: Slot, need: Need) -> bool:
        """A host's cores share caches and memory, so timing on one takes them all."""
        return need.ranks > 1 or (need.perf and slot.kind == HOST)

    def _slots_for(self, slot: Slot, need: Need) -> tuple[Slot, ...] | None:
        if not self._takes_several(slot, need):
            return (slot,)
        peers = self._peers(slot, need)
        idle = [slot, *(peer for peer in peers if peer.id in self._idle and peer != slot)]
        size = len(peers) if need.perf and slot.kind == HOST else need.ranks
        return tuple(idle[:size]) if len(idle) >= size else None
