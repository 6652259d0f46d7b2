"""Where a replay runs its cases: in this process, or in a child that may crash or hang."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from farm.cases.model import Case
from farm.errors import FarmError
from farm.formats.running import open_context, run_case
from farm.operators.base import OPERATORS
from farm.outcome import Outcome, Status
from farm.process.worker import Worker, WorkerEnded
from farm.settings import Settings
from farm.socs import Soc


@dataclass(frozen=True)
class Setup:
    device: str
    settings: Settings
    soc: Soc
    plugins: tuple[Path, ...]
    plugin_folders: tuple[str, ...]
    """Where the plugins lay, beside whatever they import."""
    environment: Mapping[str, str]


class CaseRunner(Protocol):
    def run(self, case: Case, settings: Settings) -> Outcome: ...

    def close(self) -> None: ...


class ThisProcess:
    def __init__(self, setup: Setup) -> None:
        os.environ.update(setup.environment)
        sys.path.extend(setup.plugin_folders)
        self._context = open_context(setup.device, setup.settings, setup.soc, setup.plugins)
        OPERATORS.names()  # Or importing them would count against the first timeout.

    def run(self, case: Case, settings: Settings) -> Outcome:
        self._context.settings = settings
        self._context.provider(settings.provider)  # An unknown one is no outcome of the case.
        return run_case(case, self._context)

    def close(self) -> None:
        pass


class ChildProcess:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._worker = Worker([__name__], setup.environment)

    def run(self, case: Case, settings: Settings) -> Outcome:
        worker, limit = self._worker, case.time_limit or settings.timeout
        if not worker.has_child:
            self._start()
        try:
            outcome = worker.call(_run_in_child, case, settings, timeout=limit)
        except WorkerEnded as ended:
            outcome = Outcome(Status.CRASHED, f"the process {ended}")
            if ended.timed_out:
                outcome = Outcome(Status.TIMEOUT, f"no result within {limit:g} s")
        if outcome.poisoned:
            worker.end_child()
        log = "\n".join(filter(None, [worker.take_log(), outcome.log]))
        return replace(outcome, log=log or None)

    def close(self) -> None:
        self._worker.close()

    def _start(self) -> None:
        try:
            self._worker.call(_open_in_child, self._setup, timeout=None)
        except WorkerEnded as ended:
            log = self._worker.take_log()
            raise FarmError(f"the replay's process {ended} before any case ran\n{log}") from None
        self._worker.take_log()


_in_child: ThisProcess


def _open_in_child(setup: Setup) -> None:
    global _in_child
    _in_child = ThisProcess(setup)


def _run_in_child(case: Case, settings: Settings) -> Outcome:
    return replace(_in_child.run(case, settings), artifacts={})
