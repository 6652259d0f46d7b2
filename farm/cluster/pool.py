"""Acquiring devices as nodes come and go, and keeping unfit ones from the scheduler."""

import asyncio
import itertools
import logging
from collections import defaultdict
from collections.abc import Callable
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
from farm.devices.base import DEVICES
from farm.enums import StrEnum
from farm.errors import FarmError
from farm.socs import Soc

log = logging.getLogger(__name__)

_ACTOR: Any = ray.remote(Holder)


class LeaseState(StrEnum):
    REQUESTED = "requested"
    """Ray has yet to grant it; another sweep may hold it."""
    OPENING = "opening"
    SERVING = "serving"
    WITHDRAWN = "withdrawn"
    """The device is out of use. It is still held, or Ray would hand it out again."""
    REFUSED = "refused"


@dataclass(eq=False)
class LeaseRequest:
    node: Node
    kind: str
    holder: Any
    state: LeaseState = LeaseState.REQUESTED
    lease: DeviceLease | None = None
    task: "asyncio.Task[None] | None" = None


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
        self._setup = setup
        self._builds = builds
        self._scheduler = scheduler
        self._changed = changed
        self._nodes: dict[str, Node] = {}
        self._socs: dict[tuple[str, str], Soc | None] = {}
        self._out_of_use: set[str] = set()
        self._orphans: defaultdict[str, list[int]] = defaultdict(list)

    def count(self, *states: LeaseState) -> int:
        return sum(request.state in states for request in self.requests)

    async def refresh(self) -> None:
        """Follows nodes that have joined or died, and devices drained or released meanwhile."""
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
        for node_id, kind in itertools.product(alive, sorted(self.kinds)):
            node = self._nodes.setdefault(node_id, alive[node_id])  # Its name stays as first seen.
            if (
                node.capacity(kind)
                and node.name not in self.refusals
                and await self._is_wanted(node, kind)
            ):
                self._request(node, kind)
        self._changed()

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
        """Frees every idle device, since this sweep and another may be waiting for each other."""
        for request in [
            request for request in self.requests if request.state is LeaseState.SERVING
        ]:
            self._drop(request)

    async def close(self) -> None:
        await cancel_all([request.task for request in self.requests if request.task])

        async def close(lease: DeviceLease) -> None:
            with suppress(Lost, DeviceFailed, asyncio.TimeoutError):
                await asyncio.wait_for(lease.retire(), 10)
                await asyncio.wait_for(from_holder(lease.holder.close.remote()), 10)

        await asyncio.gather(*(close(request.lease) for request in self.requests if request.lease))
        for request in list(self.requests):
            self._drop(request)

    async def _is_wanted(self, node: Node, kind: str) -> bool:
        if (node.id, kind) not in self._socs:
            try:
                self._socs[node.id, kind] = await asyncio.to_thread(node.soc, kind)
            except FarmError as error:
                self.refusals[node.name] = error
                return False
        return kind == HOST or self._socs[node.id, kind] in (None, *self._setup.targets)

    def _request(self, node: Node, kind: str) -> None:
        own = [
            request
            for request in self.requests
            if (request.node.id, request.kind) == (node.id, kind)
        ]
        unusable = sum(
            request.state in (LeaseState.WITHDRAWN, LeaseState.REFUSED) for request in own
        )
        most = self._setup.workers or node.capacity(kind)
        # The next CPU slot is the same processor as an unfit one, so it is no replacement.
        wanted = min(node.capacity(kind), most if kind == HOST else most + unusable)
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
        request.state = LeaseState.SERVING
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
