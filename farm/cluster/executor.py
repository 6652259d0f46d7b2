"""The actor that runs cases, bound to one device. Its process is the boundary of every fault."""

from __future__ import annotations

import gc
import math
import os
import signal
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from farm.cases.model import Case
from farm.cluster import progress_log
from farm.cluster.holder import oom_kills
from farm.devices.base import DEVICES, CannotOpen, DidNotStart, Fault
from farm.errors import FarmError, describe
from farm.execution.card_use import CardUse
from farm.outcome import NOT_RUN, Outcome, Status
from farm.peaks import Peaks
from farm.process import reaper
from farm.process.output_log import read_log, redirect_output
from farm.settings import Settings
from farm.socs import Soc

if TYPE_CHECKING:
    from farm.execution.context import Context

MOST_THREADS = 8


class ProbeFailed(Exception):
    """A fresh process could not open its device, or the probe came out wrong."""


@dataclass(frozen=True)
class Identity:
    pid: int
    soc: str
    chip: str
    build: dict[str, str]
    oom_kills: int
    provider: str
    """The provider under test. A plugin decides this where the job names none."""
    meeting_variables: dict[str, str]


@dataclass(frozen=True)
class CaseBatch:
    cases: Sequence[Case]
    soc: Soc
    paths: Mapping[str, str]
    """Where the cases' files lie on the node, by digest."""
    earlier_verdicts: Mapping[str, str]


class Executor:
    """Until `open` is called it is a spare, which has imported torch and touched no device."""

    def __init__(self, folder: progress_log.ExecutorFolder, cores: Sequence[int] | None) -> None:
        reaper.die_with_parent()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        folder.path.mkdir()
        folder.pid.write_text(str(os.getpid()))
        with suppress(OSError):  # Out of memory, the kernel should pick this and not the holder.
            Path("/proc/self/oom_score_adj").write_text("1000")
        self._folder = folder
        self._log = redirect_output(folder.log)
        self._paths: dict[str, str] = {}
        self._memory_owner = str(os.getpid())
        self.pin(cores)

        from farm.execution.opening import keep_freed_memory
        from farm.operators.base import OPERATORS

        keep_freed_memory()
        OPERATORS.names()
        gc.freeze()  # Or the collector would walk all of torch's objects every few hundred cases.

    def pin(self, cores: Sequence[int] | None) -> None:
        """Pins the process to `cores`, with a thread for each. None means one unpinned thread."""
        for thread in Path("/proc/self/task").iterdir() if cores else ():
            with suppress(OSError):
                os.sched_setaffinity(int(thread.name), cores or ())
        import torch

        torch.set_num_threads(min(len(cores), MOST_THREADS) if cores else 1)

    def open(self, kind: str, index: int) -> None:
        """Opens and probes the device. No plugin is loaded yet, so only the device can fail."""
        try:
            self._device = DEVICES[kind](index)
        except DidNotStart as error:
            raise ProbeFailed(str(error)) from None
        except FarmError:
            raise
        except Exception as error:
            raise ProbeFailed(describe(error)) from None
        try:
            self._device.probe()
        except Exception as error:
            if self._device.classify(error) is Fault.OUT_OF_MEMORY:
                raise CannotOpen(
                    "the device's memory is full; another process may hold it"
                ) from None
            raise ProbeFailed(describe(error)) from None

    def configure(
        self, settings: Settings, soc: Soc, plugins: Sequence[str], operators: Collection[str]
    ) -> Identity:
        """Loads the plugins and the providers. `operators` are those that the sweep's rows name."""
        from farm.execution.opening import build_of
        from farm.execution.reuse import code_hash
        from farm.formats.running import configure
        from farm.providers.selection import check_operator_names

        unnamed = "provider" not in settings.model_fields_set
        self._context: Context = configure(
            self._device, settings, soc, [*map(Path, plugins)], choose_provider=unnamed
        )
        self._context.locate = lambda file: Path(self._paths[file.digest])
        self._context.code_hash = code_hash(map(Path, plugins))
        self._context.card_use = CardUse(self._folder.card_lock, self._clock_stopped)
        self._context.scratch = self._folder.path.parent
        settings = self._context.settings
        check_operator_names(settings, operators)
        meeting_variables: dict[str, str] = {}
        for name in settings.providers:
            meeting_variables |= self._context.provider(name).meeting_variables
        return Identity(
            os.getpid(),
            self._device.soc,
            self._device.chip,
            build_of(self._context),
            oom_kills(),
            settings.provider,
            meeting_variables,
        )

    def join(self, rank: int, ranks: int, meeting_point: Path, leader: Identity) -> None:
        """Forms the gang's process group. A native library makes its own communicator.

        `leader` is the identity of rank 0.
        """
        import torch.distributed as dist

        from farm.providers.staged import NativeProvider

        self._context.rank = rank
        self._memory_owner = str(leader.pid)
        os.environ.update(leader.meeting_variables)
        settings = self._context.settings
        if all(
            isinstance(self._context.provider(name), NativeProvider) for name in settings.providers
        ):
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

    def run(self, number: int, batch: CaseBatch, budget_s: float) -> bytes:
        """Returns the progress log. Stops after `budget_s`, or when this process is poisoned."""
        from farm.execution.memory import sharing_the_host

        self._paths.update(batch.paths)
        self._context.soc, self._context.earlier_verdicts = batch.soc, batch.earlier_verdicts
        self._folder.progress_log(number - 1).unlink(missing_ok=True)
        deadline = monotonic() + budget_s
        with self._folder.progress_log(number).open("w+b") as self._progress:
            for case in batch.cases:
                os.ftruncate(self._log, 0)
                self._start_clock()
                # Waiting for memory does not count against the case's timeout.
                with sharing_the_host(self._memory_owner, while_waiting=self._start_clock):
                    outcome = self._run(case)
                self._progress.write(progress_log.finished(case.row_id, outcome))
                if outcome.poisoned or monotonic() > deadline:
                    break
            self._progress.seek(0)
            return self._progress.read()

    def _start_clock(self, elapsed_s: float = 0) -> None:
        self._started_at = monotonic() - elapsed_s
        self._progress.write(progress_log.started(self._started_at))
        self._progress.flush()

    @contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        """Another executor's kernel, which may hang, cannot make this one's case time out."""
        elapsed_s = monotonic() - self._started_at
        self._start_clock(-math.inf)
        yield
        self._start_clock(elapsed_s)

    def measure_peaks(self) -> Peaks:
        from farm.execution.peak_measurement import measure_peaks

        return measure_peaks(self._device)

    def share_profiler(self) -> None:
        self._context.kernel_timer.is_shared = True

    def finish_profiler(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        return self._context.kernel_timer.finish(outcomes)

    def _run(self, case: Case) -> Outcome:
        from farm.formats.running import run_case

        outcome = run_case(case, self._context)
        sound = outcome.status is Status.PASSED or outcome.status in NOT_RUN
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        if not sound or self._context.settings.single_log:
            log = "\n".join(filter(None, [read_log(self._folder.log), outcome.log]))
            outcome = replace(outcome, log=log or None)
        if not sound and not outcome.poisoned:
            try:
                self._device.probe()
            except Exception:
                outcome = replace(outcome, poisoned=True)
        return outcome
