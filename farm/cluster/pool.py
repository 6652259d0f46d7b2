"""Acquiring and returning devices as nodes and sweeps come and go, and setting unfit ones aside."""

import asyncio
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray

from farm.cluster.builds import Builds
from farm.cluster.calls import Lost, cancel_all, from_holder
from farm.cluster.holder import Holder
from farm.cluster.lease import DeviceFailed, DeviceLease, DeviceUnavailable
from farm.cluster.nodes import Node, live_nodes
from farm.cluster.scheduler import HOST, Scheduler, Slot, device_id
from farm.cluster.setup import SweepSetup
from farm.cluster.shares import Demand
from farm.cluster.sharing import Sharing, site_of
from farm.devices.base import DEVICES
from farm.enums import StrEnum
from farm.errors import FarmError
from farm.socs import Soc

log = logging.getLogger(__name__)

_ACTOR: Any = ray.remote(Holder)
_LINGER_S = 10
"""An idle device counts as in use for this long, since taking it again costs an executor."""


class LeaseState(StrEnum):
    REQUESTED = "requested"
    """Ray has yet to grant it; another sweep may hold it."""
    OPENING = "opening"
    SERVING = "serving"
    WITHDRAWN = "withdrawn"
    """The device is out of use. It is still held, or Ray would hand it out again."""
    REFUSED = "refused"
    RETURNING = "returning"
    """Its processes are being ended, so that the next sweep finds the device empty."""


_USABLE = (LeaseState.OPENING, LeaseState.SERVING)
_UNUSABLE = (LeaseState.WITHDRAWN, LeaseState.REFUSED)


@dataclass(eq=False)
class LeaseRequest:
    node: Node
    kind: str
    holder: Any
    state: LeaseState = LeaseState.REQUESTED
    lease: DeviceLease | None = None
    task: "asyncio.Task[None] | None" = None
    used_at: float = 0


class Pool:
    def __init__(
        self,
        setup: SweepSetup,
        builds: Builds,
        scheduler: Scheduler,
        changed: Callable[[], None],
    ) -> None:
        self.kinds: set[str] = set()
        """The kinds of device to acquire."""
        self.requests: list[LeaseRequest] = []
        self.leases: dict[str, DeviceLease] = {}
        """The latest lease of each slot."""
        self.refusals: dict[str, FarmError] = {}
        """What is wrong with the sweep's setup, by the node or device that found it."""
        self.unavailable: dict[str, FarmError] = {}
        """Why each device that could not be opened is left out."""
        self.expects_work = True
        """The scheduler has yet to be given any, so one device of each node is asked for."""
        self.sharing = Sharing(setup.name, setup.priority)
        self._setup = setup
        self._builds = builds
        self._scheduler = scheduler
        self._changed = changed
        self._nodes: dict[str, Node] = {}
        self._socs: dict[tuple[str, str], Soc | None] = {}
        self._out_of_use: set[str] = set()
        self._orphans: defaultdict[str, list[int]] = defaultdict(list)
        self._sites: list[tuple[Node, str]] = []
        """The nodes and kinds of device that the sweep can use."""
        self._forsaken: set[tuple[str, str]] = set()

    def count(self, *states: LeaseState) -> int:
        return sum(request.state in states for request in self.requests)

    def devices(self) -> list[str]:
        """Returns the ids of the devices that serve the sweep now."""
        serving = (each.lease for each in self.requests if each.state is LeaseState.SERVING)
        return sorted(lease.slot.id for lease in serving if lease)

    def awaits(self, *kinds: str) -> bool:
        """Says whether a device of these kinds will come once its present holder lets go."""
        allowances = self.sharing.allowances
        return any(
            request.kind in kinds and request.state in (LeaseState.REQUESTED, LeaseState.RETURNING)
            for request in self.requests
        ) or any(
            kind in kinds and (each := allowances.get(site_of(node, kind))) and each.must_wait
            for node, kind in self._sites
        )

    async def refresh(self) -> None:
        """Follows nodes that join or die, devices drained or released, and the other sweeps."""
        alive = {node.id: node for node in await asyncio.to_thread(live_nodes)}
        self._out_of_use = self._setup.quarantine.device_ids()
        for request in list(self.requests):
            withdrawn = request.lease is not None and request.lease.slot.id in self._out_of_use
            if request.node.id not in alive or (
                request.state is LeaseState.WITHDRAWN and not withdrawn
            ):
                self._drop(request)
            elif request.state is LeaseState.SERVING and withdrawn:
                self._set_aside(request, LeaseState.WITHDRAWN)
        sites = []
        for node_id, kind in itertools.product(alive, sorted(self.kinds)):
            node = self._nodes.setdefault(node_id, alive[node_id])  # Its name stays as first seen.
            if (
                node.capacity(kind)
                and node.name not in self.refusals
                and (node.id, kind) not in self._forsaken
                and await self._is_wanted(node, kind)
            ):
                sites.append((node, kind))
        demands = {(node.id, kind): self._demand(node, kind) for node, kind in sites}
        running = any(map(self._is_busy, self.requests))
        await self.sharing.agree(list(alive.values()), demands, running=running)
        self._sites = sites
        self._scheduler.cores_for_timing.clear()
        self._scheduler.slots_to_come = sum(
            self._limit(node, kind) - len(self._at(node, kind, LeaseState.SERVING))
            for node, kind in sites
            if site_of(node, kind) in self.sharing.allowances
        )
        for node, kind in sites:
            self._request(node, kind)
        self.give_back()
        self._changed()

    def note_use(self, leases: Collection[DeviceLease]) -> None:
        for request in self.requests:
            if request.lease in leases:
                request.used_at = time.monotonic()

    def fail(self, lease: DeviceLease, error: Exception) -> None:
        """Quarantines, leaves out or gives back a device, depending on what its lease raised."""
        request = next((request for request in self.requests if request.lease is lease), None)
        if request is None:
            return
        if isinstance(error, DeviceUnavailable):
            self.unavailable[lease.slot.id] = FarmError(f"{lease.slot.id}: {error}")
            log.warning("%s is left out of the sweep: %s", lease.slot.id, error)
            self._set_aside(request, LeaseState.REFUSED)
        elif isinstance(error, DeviceFailed):
            log.warning("%s is quarantined: %s", lease.slot.id, error)
            try:
                self._setup.quarantine.add(lease.slot.id, str(error), lease.slot.soc)
                self._set_aside(request, LeaseState.WITHDRAWN)
            except OSError:  # Not being on the list, it would be taken for released.
                self._set_aside(request, LeaseState.REFUSED)
        elif isinstance(error, FarmError):
            self.refusals[lease.slot.id] = FarmError(f"{lease.slot.id}: {error}")
            self._set_aside(request, LeaseState.REFUSED)
        else:
            log.debug("%s: %s", lease.slot.id, error)
            self._drop(request)

    def give_back(self) -> None:
        """Lets go of the idle devices that are now another sweep's. Call it before assigning."""
        for node, kind in self._sites if self.sharing.allowances else ():
            if allowance := self.sharing.allowances.get(site_of(node, kind)):
                held = self._at(node, kind, *_USABLE)
                room = max(allowance.requests - len(held), 0)
                for request in self._at(node, kind, LeaseState.REQUESTED)[room:]:
                    self._drop(request)
                idle = [e for e in self._at(node, kind, LeaseState.SERVING) if not self._is_busy(e)]
                for request in idle[::-1][: max(len(held) - allowance.devices, 0)]:
                    self._set_aside(request, LeaseState.RETURNING)
                    request.task = asyncio.ensure_future(self._return(request))

    async def rest(self) -> None:
        """Gives back what other sweeps need, while this one has no work for a time."""
        await self.refresh()
        returning = (each.task for each in self.requests if each.state is LeaseState.RETURNING)
        await asyncio.gather(*filter(None, returning), return_exceptions=True)

    async def close(self) -> None:
        await cancel_all([request.task for request in self.requests if request.task])

        async def close(lease: DeviceLease) -> None:
            with suppress(Lost, DeviceFailed, asyncio.TimeoutError):
                await asyncio.wait_for(lease.retire(), 10)
                await asyncio.wait_for(from_holder(lease.holder.close.remote()), 10)

        await asyncio.gather(*(close(request.lease) for request in self.requests if request.lease))
        for request in list(self.requests):
            self._drop(request)
        await self.sharing.leave()

    async def _return(self, request: LeaseRequest) -> None:
        assert request.lease
        try:
            await request.lease.retire_extras()
            await request.lease.retire()
            await from_holder(request.holder.close.remote())
        except (Lost, DeviceFailed) as error:
            return self.fail(request.lease, error)
        return self._drop(request)

    def _at(self, node: Node, kind: str, *states: LeaseState) -> list[LeaseRequest]:
        return [
            request
            for request in self.requests
            if request.node is node and request.kind == kind and request.state in states
        ]

    def _is_busy(self, request: LeaseRequest) -> bool:
        return request.lease is not None and self._scheduler.is_busy(request.lease.slot)

    def _limit(self, node: Node, kind: str) -> int:
        """Returns how many usable devices the sweep would hold on a node of its own."""
        unusable, capacity = len(self._at(node, kind, *_UNUSABLE)), node.capacity(kind)
        most = min(self._setup.workers or capacity, capacity)
        # The next CPU slot is the same processor as an unfit one, so it is no replacement.
        return most - unusable if kind == HOST else min(most, capacity - unusable)

    def _demand(self, node: Node, kind: str) -> Demand:
        limit, usable, now = (
            self._limit(node, kind),
            self._at(node, kind, *_USABLE),
            time.monotonic(),
        )
        like = Slot("", node.name, kind, self._socs[node.id, kind])
        least, most = self._scheduler.wanted(like, limit)
        most += sum(map(self._is_busy, usable)) + self.expects_work
        lingering = sum(now - request.used_at < _LINGER_S for request in usable)
        unusable = len(self._at(node, kind, *_UNUSABLE))
        return Demand(
            least or 1, min(max(most, lingering), limit), len(usable) + unusable, unusable
        )

    async def _is_wanted(self, node: Node, kind: str) -> bool:
        if (node.id, kind) not in self._socs:
            try:
                self._socs[node.id, kind] = await asyncio.to_thread(node.soc, kind)
            except FarmError as error:
                self.refusals[node.name] = error
                return False
        return kind == HOST or self._socs[node.id, kind] in (None, *self._setup.targets)

    def _request(self, node: Node, kind: str) -> None:
        wanted = self._limit(node, kind)
        if allowance := self.sharing.allowances.get(site_of(node, kind)):
            unusable = self._at(node, kind, *_UNUSABLE)
            if not wanted and any(e.lease and e.lease.slot.id in self.refusals for e in unusable):
                # This sweep's setup fails on the node, and the devices may serve the others well.
                self._forsaken.add((node.id, kind))
                for request in unusable:
                    self._drop(request)
            if kind == HOST:
                self._scheduler.cores_for_timing[node.name] = wanted
            wanted = min(wanted, allowance.devices)
        own = self._at(node, kind, LeaseState.REQUESTED, LeaseState.RETURNING, *_USABLE)
        resource = DEVICES[kind].resource
        amount = (
            {f"num_{resource.lower()}s": 1}
            if resource in ("CPU", "GPU")
            else {"resources": {resource: 1}}
        )
        for _ in range(wanted - len(own)):
            request = LeaseRequest(
                node, kind, _ACTOR.options(**node.placement | amount).remote(kind)
            )
            request.task = asyncio.ensure_future(self._open(request))
            self.requests.append(request)

    async def _open(self, request: LeaseRequest) -> None:
        try:
            holding = await from_holder(request.holder.describe.remote())
        except Lost:
            return self._drop(request)
        soc = self._socs[request.node.id, request.kind]
        slot = Slot(self._name(request, holding.card), request.node.name, request.kind, soc)
        lease = request.lease = DeviceLease(
            slot, request.node, request.holder, holding, self._setup, self._builds
        )
        if earlier := self.leases.get(slot.id):
            lease.busy_s, lease.kernel_s = earlier.busy_s, earlier.kernel_s
        self.leases[slot.id] = lease
        if slot.id in self._out_of_use:
            log.info("%s is out of use; `farm device release %s` puts it back", slot.id, slot.id)
            return self._set_aside(request, LeaseState.WITHDRAWN)
        request.state = LeaseState.OPENING
        try:
            if not await from_holder(request.holder.outlast.remote(self._orphans[slot.id])):
                raise DeviceFailed(lease, "a killed executor's process does not go away")
            self._orphans[slot.id].clear()
            await lease.ready(soc or self._setup.targets[0])
        except (Lost, DeviceFailed, FarmError) as error:
            return self.fail(lease, error)
        request.state, request.used_at = LeaseState.SERVING, time.monotonic()
        self._scheduler.add_slot(slot)
        return self._changed()

    def _name(self, request: LeaseRequest, card: int | None) -> str:
        taken = {other.lease.slot.id for other in self.requests if other.lease}
        numbers = itertools.count() if card is None else iter([card])
        names = (device_id(request.node.name, request.kind, number) for number in numbers)
        return next(name for name in names if card is not None or name not in taken)

    def _set_aside(self, request: LeaseRequest, state: LeaseState) -> None:
        request.state = state
        assert request.lease
        self._scheduler.remove_slot(request.lease.slot)
        self._changed()

    def _drop(self, request: LeaseRequest) -> None:
        """Gives a device back to Ray. The holder's reaper kills its executors."""
        if request not in self.requests:
            return
        self.requests.remove(request)
        if request.lease:
            self._scheduler.remove_slot(request.lease.slot)
            if request.lease.executor and request.lease.identity:
                self._orphans[request.lease.slot.id].append(request.lease.identity.pid)
        if request.task and request.task is not asyncio.current_task():
            request.task.cancel()
        ray.kill(request.holder)
        self._changed()
