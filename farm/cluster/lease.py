"""The driver's view of one held device, with its executor and its spare."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm import secret_values
from farm.cases.model import CaseFile
from farm.cluster.builds import Builds
from farm.cluster.calls import Died, Lost, cancel_all, from_executor, from_holder
from farm.cluster.executor import MOST_THREADS, Identity, ProbeFailed
from farm.cluster.holder import Holding
from farm.cluster.nodes import Node
from farm.cluster.remote import RemoteExecutor
from farm.cluster.scheduler import Slot
from farm.cluster.setup import SweepSetup
from farm.devices.base import DEVICES, CannotOpen
from farm.errors import FarmError
from farm.outcome import Place
from farm.settings import Settings
from farm.socs import Soc

log = logging.getLogger(__name__)

_START_S = 300
_TRIES = 3
"""How often an executor is started. One that dies may have been killed by something else."""
_CHUNK = 8 << 20

Extras = dict["DeviceLease", asyncio.Future[bool]]


class DeviceFailed(Exception):
    """The device is unsound, and is to be quarantined."""

    def __init__(self, lease: "DeviceLease", reason: str) -> None:
        super().__init__(reason)
        self.lease = lease.first


class DeviceUnavailable(DeviceFailed):
    """The device cannot be used in this sweep, but nothing shows that it is unsound."""


class DeviceLease:
    def __init__(
        self,
        slot: Slot,
        node: Node,
        holder: Any,
        holding: Holding,
        setup: SweepSetup,
        builds: Builds,
        first: "DeviceLease | None" = None,
    ) -> None:
        """An extra lease gives a card one more executor. It names the card's `first` lease."""
        self.first = first or self
        self.slot = slot
        self.node = node
        self.holder = holder
        self.holding = holding
        self.executor: RemoteExecutor | None = None
        self.identity: Identity | None = None
        """The identity of the latest executor."""
        self.replacements = 0
        self.busy_s = self.kernel_s = 0.0
        self._setup = setup
        self._builds = builds
        self._spare: RemoteExecutor | None = None
        self._environments: dict[Soc, dict[str, str]] = {}
        self._paths: dict[str, str] = {}
        self._work_cores, self._spare_cores = share_of_cores(holding, node.capacity(slot.kind))
        self._extras: Extras = {}
        self._env_of_extras: Mapping[str, str] = {}
        self._most_extras = _executors(setup, self._work_cores, self._spare_cores) - 1
        if first and len(self._work_cores or ()) == 1:
            self._work_cores = self._spare_cores or self._work_cores

    def place(self, target: Soc) -> Place:
        identity, executor = self.identity, self.executor
        return Place(
            soc=identity.soc if identity else self.slot.kind,
            target_soc=target.value,
            device=self.slot.kind,
            chip=identity.chip if identity else None,
            node=self.slot.node,
            device_id=self.slot.id,
            executor=executor.name if executor else None,
            pid=identity.pid if identity and executor else None,
        )

    async def ready(
        self, target: Soc, *, fresh: bool = False, gang: Sequence["DeviceLease"] = ()
    ) -> RemoteExecutor:
        """Returns an executor whose probe has passed. In a gang, it sees every member's device."""
        env = await self._environment(target, gang or [self])
        if self.executor and (
            gang or self.executor.env != env or (fresh and self.executor.cases_run)
        ):
            await self.retire()
        for tries_left in reversed(range(_TRIES)):
            if self.executor:
                break
            try:
                await self._start(
                    target, env, gang.index(self) if gang else 0, last_try=not tries_left
                )
            except (Died, asyncio.TimeoutError):
                await self.retire()
        assert self.executor
        return self.executor

    async def retire(self) -> None:
        """Returns once the executor's process is gone, and so the device is free."""
        executor, self.executor = self.executor, None
        if executor and not await executor.end():
            raise DeviceFailed(self, "a killed executor's process does not go away")

    @property
    def is_shared(self) -> bool:
        """Other executors hold some of the card's memory."""
        return bool(self.first._extras)

    async def extras(self, target: Soc, *, start: bool) -> Extras:
        """Returns the card's extra leases. Each future says whether its executor became ready."""
        env = await self._environment(target, [self])
        if env != self._env_of_extras:
            await self.retire_extras()
            self._env_of_extras = env
        while start and len(self._extras) < self._most_extras:
            parts = (self.slot, self.node, self.holder, self.holding, self._setup, self._builds)
            extra = DeviceLease(*parts, first=self)
            self._extras[extra] = asyncio.ensure_future(extra._ready_as_extra(target))
        return self._extras

    async def _ready_as_extra(self, target: Soc) -> bool:
        """A card that takes no second process is still sound."""
        try:
            await self.ready(target)
        except (Lost, DeviceFailed, FarmError) as error:
            log.debug("%s gets no further executor: %s", self.slot.id, error)
            self.first._most_extras = 0
            with suppress(Lost, DeviceFailed):
                await self.retire()
        return self.executor is not None

    async def retire_extras(self) -> None:
        extras, self._extras = self._extras, {}
        await cancel_all(extras.values())
        for extra in extras:
            await extra.retire()

    def warm_spare(self, *, while_timing: bool) -> None:
        """Starts the next executor early, unless it would use the cores of one that is timing."""
        if self.executor and not self._spare and (self._spare_cores or not while_timing):
            self._spare = self._launch(self.executor.env, self._spare_cores)

    async def quiet(self) -> None:
        """Waits until the spare, if there is one, has finished warming up."""
        if self._spare:
            try:
                await from_executor(self._spare.actor.pin.remote(self._spare_cores))
            except Died:
                self._spare = None

    async def provide(self, files: Iterable[CaseFile]) -> dict[str, str]:
        """Sends the files that the node lacks. Returns each file's path there, by digest."""
        paths = {}
        for file in files:
            if file.digest not in self._paths:
                found = await from_holder(self.holder.find.remote(file))
                self._paths[file.digest] = found or await self._send(file)
            paths[file.digest] = self._paths[file.digest]
        return paths

    async def _send(self, file: CaseFile) -> str:
        try:
            if CaseFile.of(file.name, Path(file.path)).digest != file.digest:
                raise Lost(f"{file.path} has changed since the sweep read it")
            with Path(file.path).open("rb") as source:
                while True:
                    offset, chunk = source.tell(), source.read(_CHUNK)
                    path: str = await from_holder(self.holder.receive.remote(file, offset, chunk))
                    if len(chunk) < _CHUNK:
                        return path
        except OSError as error:
            raise Lost(f"{file.path}: {error.strerror}") from error

    async def _environment(self, target: Soc, visible: Sequence["DeviceLease"]) -> dict[str, str]:
        if target not in self._environments:
            wanted, archive = self._setup.environments[target], self._setup.artifacts
            if archive:
                archive = replace(archive, path=(await self.provide([archive]))[archive.digest])
            self._environments[target] = await from_holder(
                self.holder.environment.remote(wanted.setup, wanted.env, archive)
            )
            secret_values.register(wanted.env, self._environments[target])
        variable = DEVICES[self.slot.kind].visibility_variable
        cards = ",".join(str(lease.holding.card) for lease in visible)
        return self._environments[target] | ({variable: cards} if variable else {})

    def _launch(self, env: Mapping[str, str], cores: Sequence[int] | None) -> RemoteExecutor:
        return RemoteExecutor(self.node, self.holder, self.holding, env, cores)

    async def _start(
        self, target: Soc, env: Mapping[str, str], index: int, *, last_try: bool
    ) -> None:
        if self._spare and self._spare.env == env:
            executor, self._spare = self._spare, None
        else:
            executor = self._launch(env, self._work_cores)
        self.executor = executor
        plugins = list((await self.provide(self._setup.plugins)).values())
        # A CPU slot in a sweep of cards runs builds and simulators, never the provider.
        tests_provider = self.slot.kind == self._setup.kind
        settings = self._setup.settings if tests_provider else Settings(provider="torch")
        step = "start"
        try:
            await _in_time(executor.actor.pin.remote(self._work_cores))
            step = "open the device"
            await _in_time(executor.actor.open.remote(self.slot.kind, index))
            step = "load the plugins and the provider"
            executor.identity = await _in_time(
                executor.actor.configure.remote(settings, target, plugins, self._setup.operators)
            )
        except ProbeFailed as error:
            raise DeviceFailed(self, f"a fresh process failed the probe: {error}") from error
        except CannotOpen as error:
            raise DeviceUnavailable(self, str(error)) from error
        except (Died, asyncio.TimeoutError) as error:
            if not last_try:
                raise
            last_output = (await executor.read_log()).strip().partition("\n")[0] or str(
                error.__cause__ or ""
            )[-300:]
            reason = (
                f"{_TRIES} executors in a row died or hung trying to {step}. {last_output}".strip()
            )
            raise (
                DeviceFailed(self, reason) if step == "open the device" else FarmError(reason)
            ) from error
        self.identity = executor.identity
        self._builds.admit(self.slot, target, executor.identity)


async def _in_time(call: Any) -> Any:
    return await asyncio.wait_for(from_executor(call), _START_S)


def _executors(setup: SweepSetup, work: Sequence[int] | None, spare: Sequence[int] | None) -> int:
    """Returns how many a card gets for func cases. Each can keep MOST_THREADS cores busy."""
    by_cores = min(max((len(work) + 1) // MOST_THREADS, 2), 4) if work and spare else 1
    return setup.executors_per_card or by_cores


def share_of_cores(holding: Holding, cards: int) -> tuple[list[int] | None, list[int] | None]:
    """Returns the cores of a card's executor and of its spare. No other card gets them."""
    each = len(holding.cores) // max(cards, 1)
    if holding.card_position is None or not each:
        return None, None
    start = holding.card_position % cards * each
    share = holding.cores[start : start + each]
    return (share[:-1], share[-1:]) if each > 1 else (share, None)
