"""The driver's view of one executor: starting it, watching it work, and ending it."""

import asyncio
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray

from farm.cases.model import Case
from farm.cluster import progress_log
from farm.cluster.calls import Died, Lost, from_executor, from_holder
from farm.cluster.executor import CaseBatch, Executor, Identity
from farm.cluster.holder import Holding, Progress
from farm.cluster.nodes import Node
from farm.cluster.tasks import Uncertainty
from farm.outcome import Outcome, Status
from farm.process.reaper import MARK

_POLL_S = 0.25
_FATAL = re.compile(r"Fatal Python error: (.*)")
_NUMBERS = itertools.count(1)
_ACTOR: Any = ray.remote(Executor)

Deliver = Callable[[Outcome, Uncertainty | None], None]
"""Takes the outcome of each case of a batch, in order."""


@dataclass(frozen=True)
class Bounds:
    timeout_s: float
    memory_bytes: float
    budget_s: float
    """No further case of the batch starts after this."""


class RemoteExecutor:
    identity: Identity

    def __init__(
        self,
        node: Node,
        holder: Any,
        holding: Holding,
        env: Mapping[str, str],
        cores: Sequence[int] | None,
    ) -> None:
        self.name = f"e{next(_NUMBERS):06}"
        self.env = env
        self.cases_run = 0
        self._holder = holder
        self._folder = progress_log.ExecutorFolder(holding.folder / self.name)
        self._batches = itertools.count()
        # Set before the process starts, since the loader reads its paths only then.
        variables = {**env, MARK: holding.mark + self.name, "SPT_NOENV": "1"}
        options = {"runtime_env": {"env_vars": variables}, **node.placement}
        self.actor = _ACTOR.options(**options).remote(self._folder, cores)

    async def end(self) -> bool:
        """Kills the executor. Returns False if its process will not go away."""
        ray.kill(self.actor)
        return bool(await from_holder(self._holder.end.remote(self._folder)))

    async def read_log(self) -> str:
        return str(await from_holder(self._holder.read_log.remote(self._folder)))

    async def run(self, batch: CaseBatch, bounds: Bounds, deliver: Deliver) -> None:
        """Delivers the outcomes of some leading cases. It stops after a poisoned outcome."""
        number = next(self._batches)
        call = self.actor.run.remote(number, batch, bounds.budget_s)
        await _BatchWatch(self, number, batch.cases, bounds, deliver).watch(call)

    async def progress(self, batch: int, offset: int) -> Progress:
        progress: Progress = await from_holder(
            self._holder.progress.remote(self._folder, batch, offset)
        )
        return progress

    async def dump_stack(self) -> None:
        await from_holder(self._holder.dump_stack.remote(self._folder))


class _BatchWatch:
    def __init__(
        self,
        executor: RemoteExecutor,
        number: int,
        cases: Sequence[Case],
        bounds: Bounds,
        deliver: Deliver,
    ) -> None:
        self._executor = executor
        self._number = number
        self._cases = cases
        self._bounds = bounds
        self._deliver = deliver
        self._reader = progress_log.ProgressReader()
        self._done = 0

    async def watch(self, call: Any) -> None:
        answer = asyncio.ensure_future(from_executor(call))
        try:
            while not (await asyncio.wait([answer], timeout=_POLL_S))[0]:
                progress = await self._poll()
                if broken := self._broken_bound(progress):
                    return await self._halt(progress, *broken)
            self._take(answer.result()[self._reader.offset :])
        except Died as death:
            await self._explain_death(death)
        except asyncio.CancelledError:
            with suppress(Lost, asyncio.TimeoutError):  # What has finished is kept.
                await asyncio.wait_for(self._poll(), 3)
            raise
        finally:
            answer.cancel()

    async def _poll(self) -> Progress:
        progress = await self._executor.progress(self._number, self._reader.offset)
        self._take(progress.entries)
        return progress

    def _take(self, data: bytes) -> None:
        for row_id, outcome in self._reader.take(data):
            if self._done == len(self._cases) or row_id != self._cases[self._done].row_id:
                raise Lost(f"its executor reported an outcome of {row_id} out of turn")
            self._give(outcome, None)

    def _give(self, outcome: Outcome, uncertainty: Uncertainty | None) -> None:
        self._deliver(outcome, uncertainty)
        self._done += 1
        self._executor.cases_run += 1

    def _broken_bound(self, progress: Progress) -> tuple[Status, str] | None:
        if self._reader.started_at is None:
            return None
        limit = self._cases[self._done].time_limit or self._bounds.timeout_s
        if progress.now - self._reader.started_at > limit:
            return Status.TIMEOUT, f"no result within {limit:g} s"
        if progress.resident_bytes > self._bounds.memory_bytes:
            gibibytes = self._bounds.memory_bytes / 2**30
            return Status.OOM, f"took more than the limit of {gibibytes:g} GiB of host memory"
        return None

    async def _halt(self, progress: Progress, status: Status, reason: str) -> None:
        """Ends an executor that broke a bound. Nothing that it writes from now on is read."""
        await self._executor.dump_stack()
        await self._executor.end()
        # The memory may be what earlier cases leaked.
        shared = status is Status.OOM and self._executor.cases_run
        await self._blame(status, reason, progress, Uncertainty.UNEXPLAINED if shared else None)

    async def _explain_death(self, death: Died) -> None:
        await self._executor.end()
        progress = await self._poll()
        if self._reader.started_at is None:
            raise Lost("its executor died between cases")
        if fatal := _FATAL.search(await self._executor.read_log()):
            return await self._blame(
                Status.CRASHED, f"killed its executor: {fatal[1]}", progress, None
            )
        if death.out_of_memory or progress.oom_kills > self._executor.identity.oom_kills:
            status, reason = Status.OOM, "its executor was killed as the host ran out of memory"
        else:
            status, reason = Status.CRASHED, "its executor exited or was killed, leaving no stack"
        return await self._blame(status, reason, progress, Uncertainty.UNEXPLAINED)

    async def _blame(
        self, status: Status, reason: str, progress: Progress, uncertainty: Uncertainty | None
    ) -> None:
        log = await self._executor.read_log()
        duration = max(progress.now - (self._reader.started_at or progress.now), 0)
        self._give(
            Outcome(
                status, reason, "provider", duration_s=duration, log=log or None, poisoned=True
            ),
            uncertainty,
        )
