"""The actor that runs cases, bound to one device. Its process is the boundary of every fault."""

from __future__ import annotations

import faulthandler
import gc
import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from farm.cases.model import Case
from farm.cluster import reaper, spool
from farm.cluster.holder import STACK_SIGNAL, oom_kills
from farm.devices.base import DEVICES, Fault
from farm.errors import FarmError, describe
from farm.outcome import NOT_RUN, Outcome, Status
from farm.settings import Settings
from farm.socs import Soc

if TYPE_CHECKING:
    from farm.execution.context import Context


class Unsound(Exception):
    """A fresh process could not open its device, or the probe came out wrong."""


@dataclass(frozen=True)
class Identity:
    pid: int
    soc: str
    chip: str
    build: dict[str, str]
    oom_kills: int
    overlooked_providers: list[str]


class Executor:
    """Until `open` it is a spare: torch is imported, and no device is touched."""

    def __init__(self, desk: spool.Desk, cores: Sequence[int] | None) -> None:
        reaper.die_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        desk.path.mkdir()
        desk.pid.write_text(str(os.getpid()))
        with suppress(OSError):  # Out of memory, the kernel should pick this and not the holder.
            Path("/proc/self/oom_score_adj").write_text("1000")
        self._desk = desk
        self._log = os.open(desk.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for stream in (1, 2):
            os.dup2(self._log, stream)
        faulthandler.enable(self._log)
        # The signal then ends the process. Else it could wake a hung case, which might pass.
        faulthandler.register(STACK_SIGNAL, self._log, chain=True)
        self._paths: dict[str, str] = {}
        self.pin(cores)

        from farm.execution.opening import keep_freed_memory
        from farm.operators.base import OPERATORS

        keep_freed_memory()
        OPERATORS.names()
        gc.freeze()  # Or the collector would walk all of torch's objects every few hundred cases.

    def pin(self, cores: Sequence[int] | None) -> None:
        """To these cores, with a thread for each. None: one thread, on any core."""
        for thread in Path("/proc/self/task").iterdir() if cores else ():
            with suppress(OSError):
                os.sched_setaffinity(int(thread.name), cores or ())
        import torch

        torch.set_num_threads(min(len(cores), 8) if cores else 1)

    def open(self, kind: str, index: int) -> None:
        """Before any plugin is imported, so that only the device can fail the probe."""
        try:
            self._device = DEVICES[kind](index)
        except FarmError:
            raise
        except Exception as error:
            raise Unsound(describe(error)) from None
        try:
            self._device.probe()
        except Exception as error:
            if self._device.classify(error) is Fault.OUT_OF_MEMORY:
                raise FarmError(
                    "the device's memory is full; another process may hold it"
                ) from None
            raise Unsound(describe(error)) from None

    def configure(self, settings: Settings, soc: Soc, plugins: Sequence[str]) -> Identity:
        from farm.execution.opening import build_of, configure
        from farm.providers.plugins import overlooked

        self._context: Context = configure(self._device, settings, soc, [*map(Path, plugins)])
        self._context.locate = lambda file: Path(self._paths[file.digest])
        self._context.scratch = self._desk.path.parent
        soc_name, chip, build = self._device.soc, self._device.chip, build_of(self._context)
        return Identity(os.getpid(), soc_name, chip, build, oom_kills(), overlooked(settings))

    def join(self, rank: int, ranks: int, meeting_point: Path) -> None:
        """Forms the gang's process group. ATB's library makes its own communicator."""
        import torch.distributed as dist

        self._context.rank = rank
        settings = self._context.settings
        if all(self._context.provider(name).native for name in settings.providers):
            return
        for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
            os.environ.setdefault(variable, "lo")  # A gang never spans nodes.
        dist.init_process_group(
            self._device.collective_backend,
            init_method=meeting_point.as_uri(),
            rank=rank,
            world_size=ranks,
            timeout=timedelta(seconds=settings.timeout + 60),
        )

    def run(
        self, batch: int, cases: Sequence[Case], soc: Soc, paths: Mapping[str, str], budget_s: float
    ) -> bytes:
        """Returns the spool. Stops early after `budget_s`, or when this process is poisoned."""
        self._paths.update(paths)
        self._context.soc = soc
        self._desk.spool(batch - 1).unlink(missing_ok=True)
        deadline = time.monotonic() + budget_s
        with self._desk.spool(batch).open("w+b") as file:
            for case in cases:
                os.ftruncate(self._log, 0)
                file.write(spool.started())
                file.flush()
                outcome = self._run(case)
                file.write(spool.finished(outcome))
                if outcome.poisoned or time.monotonic() > deadline:
                    break
            file.seek(0)
            return file.read()

    def _run(self, case: Case) -> Outcome:
        from farm.execution.runner import run_case

        outcome = run_case(case, self._context)
        sound = outcome.status is Status.PASSED or outcome.status in NOT_RUN
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        if not sound or self._context.settings.single_log:
            log = "\n".join(filter(None, [self._desk.read_log(), outcome.log]))
            outcome = replace(outcome, log=log or None)
        if not sound and not outcome.poisoned:
            try:
                self._device.probe()
            except Exception:
                outcome = replace(outcome, poisoned=True)
        return outcome
