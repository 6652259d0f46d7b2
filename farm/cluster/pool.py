"""Acquiring devices as nodes come and go, and keeping unfit ones out of the scheduler's hands."""

import asyncio
import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray

from farm.cluster.calls import Lost, cancel_all, from_holder
from farm.cluster.holder import Holder
from farm.cluster.nodes import Node, live_nodes
from farm.cluster.scheduler import HOST, Scheduler, Slot, device_id
from farm.cluster.station import Orders, Sick, Station
from farm.devices.base import DEVICES
from farm.enums import StrEnum
from farm.errors import FarmError
from farm.socs import Soc
from farm.store import devices
from farm.store.layout import Store

log = logging.getLogger(__name__)

_ACTOR: Any = ray.remote(Holder)


class State(StrEnum):
    REQUESTED = "requested"
    """Ray has yet to grant it; another sweep may hold it."""
    OPENING = "opening"
    SERVING = "serving"
    WITHDRAWN = "withdrawn"
    """Still held, or Ray would hand it out again."""
    REFUSED = "refused"


@dataclass(eq=False)
class Claim:
    node: Node
    kind: str
    holder: Any
    state: State = State.REQUESTED
    station: Station | None = None
    task: "asyncio.Task[None] | None" = None


class Pool:
    def __init__(
        self,
        orders: Orders,
        targets: Sequence[Soc],
        store: Store,
        scheduler: Scheduler,
        changed: Callable[[], None],
    ) -> None:
        self.kinds: set[str] = set()
        """The kinds of device to acquire."""
        self.claims: list[Claim] = []
        self.stations: dict[str, Station] = {}
        """By slot, the latest of each."""
        self.refusals: dict[str, FarmError] = {}
        """By node or device."""
        self._orders = orders
        self._targets = targets
        self._store = store
        self._scheduler = scheduler
        self._changed = changed
        self._nodes: dict[str, Node] = {}
        self._socs: dict[tuple[str, str], Soc | None] = {}
        self._out_of_use: set[str] = set()
        self._orphans: defaultdict[str, list[int]] = defaultdict(list)

    def count(self, *states: State) -> int:
        return sum(claim.state in states for claim in self.claims)

    async def refresh(self) -> None:
        """Follows nodes that have joined or died, and devices drained or released meanwhile."""
        alive = {node.id: node for node in await asyncio.to_thread(live_nodes)}
        self._out_of_use = {entry.device_id for entry in devices.withdrawn(self._store)}
        for claim in list(self.claims):
            withdrawn = claim.station is not None and claim.station.slot.id in self._out_of_use
            if claim.node.id not in alive or (claim.state is State.WITHDRAWN and not withdrawn):
                self._drop(claim)
            elif claim.state is State.SERVING and withdrawn:
                self._set_aside(claim, State.WITHDRAWN)
        for node_id, kind in itertools.product(alive, sorted(self.kinds)):
            node = self._nodes.setdefault(node_id, alive[node_id])  # Its name stays as first seen.
            if (
                node.capacity(kind)
                and node.name not in self.refusals
                and await self._wanted(node, kind)
            ):
                self._request(node, kind)
        self._changed()

    def fail(self, station: Station, error: Exception) -> None:
        """Acts on what a station raised."""
        claim = next((claim for claim in self.claims if claim.station is station), None)
        if claim is None:
            return
        if isinstance(error, Sick):
            log.warning("%s is quarantined: %s", station.slot.id, error)
            entry = devices.Withdrawal(
                device_id=station.slot.id,
                state="quarantined",
                reason=str(error),
                soc=station.slot.soc,
            )
            try:
                devices.withdraw(self._store, entry)
                self._set_aside(claim, State.WITHDRAWN)
            except OSError:  # Not being on the list, it would be taken for released.
                self._set_aside(claim, State.REFUSED)
        elif isinstance(error, FarmError):
            self.refusals[station.slot.id] = FarmError(f"{station.slot.id}: {error}")
            self._set_aside(claim, State.REFUSED)
        else:
            log.debug("%s: %s", station.slot.id, error)
            self._drop(claim)

    def give_back(self) -> None:
        """Frees every idle device, for a sweep that is waiting for ours as we are for its."""
        for claim in [claim for claim in self.claims if claim.state is State.SERVING]:
            self._drop(claim)

    async def close(self) -> None:
        await cancel_all([claim.task for claim in self.claims if claim.task])

        async def close(station: Station) -> None:
            with suppress(Lost, Sick, asyncio.TimeoutError):
                await asyncio.wait_for(station.retire(), 10)
                await asyncio.wait_for(from_holder(station.holder.close.remote()), 10)

        await asyncio.gather(*(close(claim.station) for claim in self.claims if claim.station))
        for claim in list(self.claims):
            self._drop(claim)

    async def _wanted(self, node: Node, kind: str) -> bool:
        if (node.id, kind) not in self._socs:
            try:
                self._socs[node.id, kind] = await asyncio.to_thread(node.soc, kind)
            except FarmError as error:
                self.refusals[node.name] = error
                return False
        return kind == HOST or self._socs[node.id, kind] in (None, *self._targets)

    def _request(self, node: Node, kind: str) -> None:
        own = [claim for claim in self.claims if (claim.node.id, claim.kind) == (node.id, kind)]
        unusable = sum(claim.state in (State.WITHDRAWN, State.REFUSED) for claim in own)
        most = self._orders.job.workers or node.capacity(kind)
        # The next CPU slot is the same processor as an unfit one, so it is no replacement.
        wanted = min(node.capacity(kind), most if kind == HOST else most + unusable)
        resource = DEVICES[kind].resource
        amount = (
            {f"num_{resource.lower()}s": 1}
            if resource in ("CPU", "GPU")
            else {"resources": {resource: 1}}
        )
        for _ in range(wanted - len(own)):
            claim = Claim(node, kind, _ACTOR.options(**node.placement | amount).remote(kind))
            claim.task = asyncio.ensure_future(self._open(claim))
            self.claims.append(claim)

    async def _open(self, claim: Claim) -> None:
        try:
            holding = await from_holder(claim.holder.describe.remote())
        except Lost:
            return self._drop(claim)
        soc = self._socs[claim.node.id, claim.kind]
        slot = Slot(self._name(claim, holding.card), claim.node.name, claim.kind, soc)
        station = claim.station = Station(slot, claim.node, claim.holder, holding, self._orders)
        if earlier := self.stations.get(slot.id):
            station.busy_s = earlier.busy_s
        self.stations[slot.id] = station
        if slot.id in self._out_of_use:
            log.info("%s is out of use; `farm device release %s` puts it back", slot.id, slot.id)
            return self._set_aside(claim, State.WITHDRAWN)
        claim.state = State.OPENING
        try:
            if not await from_holder(claim.holder.outlast.remote(self._orphans[slot.id])):
                raise Sick(station, "a killed executor's process does not go away")
            self._orphans[slot.id].clear()
            await station.ready(soc or self._targets[0])
        except (Lost, Sick, FarmError) as error:
            return self.fail(station, error)
        claim.state = State.SERVING
        self._scheduler.add_slot(slot)
        return self._changed()

    def _name(self, claim: Claim, card: int | None) -> str:
        taken = {other.station.slot.id for other in self.claims if other.station}
        numbers = itertools.count() if card is None else iter([card])
        names = (device_id(claim.node.name, claim.kind, number) for number in numbers)
        return next(name for name in names if card is not None or name not in taken)

    def _set_aside(self, claim: Claim, state: State) -> None:
        claim.state = state
        assert claim.station
        self._scheduler.remove_slot(claim.station.slot)
        self._changed()

    def _drop(self, claim: Claim) -> None:
        """The holder's reaper kills its executors."""
        if claim not in self.claims:
            return
        self.claims.remove(claim)
        if claim.station:
            self._scheduler.remove_slot(claim.station.slot)
            if claim.station.executor and claim.station.identity:
                self._orphans[claim.station.slot.id].append(claim.station.identity.pid)
        if claim.task and claim.task is not asyncio.current_task():
            claim.task.cancel()
        ray.kill(claim.holder)
        self._changed()
