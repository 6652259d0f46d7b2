"""Running cases outside an executor: in this process, or in a child that may crash or hang."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeVar

from farm.cases.model import Case
from farm.devices.base import DEVICES
from farm.errors import FarmError
from farm.execution import trial  # noqa: F401
from farm.execution.context import Context
from farm.formats.base import FORMATS
from farm.formats.running import configure, run_case
from farm.operators.base import OPERATORS
from farm.outcome import Outcome, Status
from farm.precision.methods import METHODS
from farm.process.worker import Worker, WorkerEnded
from farm.providers.base import PROVIDERS
from farm.settings import Settings
from farm.socs import Soc

T = TypeVar("T")

_OPEN_S = 300

# A fork server imports this module. Otherwise every child would import all of these again.
for _registry in (OPERATORS, FORMATS, PROVIDERS, DEVICES, METHODS):
    _registry.names()


@dataclass(frozen=True)
class Setup:
    device: str
    settings: Settings
    soc: Soc
    plugins: tuple[Path, ...]
    plugin_folders: tuple[str, ...]
    """Where the plugins lay, beside whatever they import."""
    environment: Mapping[str, str]
    files: Mapping[str, Path] = field(default_factory=dict)
    """The files of cases that do not lie at their own paths, by digest."""


class CaseRunner(Protocol):
    def run(self, case: Case, settings: Settings) -> Outcome: ...

    def close(self) -> None: ...


class ThisProcess:
    def __init__(self, setup: Setup) -> None:
        self._context = _open(setup)

    def run(self, case: Case, settings: Settings) -> Outcome:
        return run_with(self._context, case, settings)

    def close(self) -> None:
        pass


class ChildProcess:
    def __init__(self, setup: Setup, worker: Worker | None = None) -> None:
        """A `worker` that is given must have been started with the setup's environment."""
        self._setup = setup
        self._worker = worker or Worker([__name__], setup.environment)

    def run(self, case: Case, settings: Settings) -> Outcome:
        return self.call(run_with, case, settings, limit=case.time_limit or settings.timeout)

    def call(self, function: Callable[..., T], *args: object, limit: float) -> T | Outcome:
        """Calls `function(context, *args)` in the child. A crash or a hang becomes an outcome."""
        worker = self._worker
        if not worker.has_child:
            self._start()
        answer: T | Outcome
        try:
            answer = worker.call(_call_in_child, function, *args, timeout=limit)
        except WorkerEnded as ended:
            answer = Outcome(Status.CRASHED, f"the process {ended}", "provider")
            if ended.timed_out:
                answer = Outcome(Status.TIMEOUT, f"no result within {limit:g} s", "provider")
        return self._with_log(answer) if isinstance(answer, Outcome) else answer

    def _with_log(self, outcome: Outcome) -> Outcome:
        if outcome.poisoned:
            self._worker.end_child()
        log = "\n".join(filter(None, [self._worker.take_log(), outcome.log]))
        return replace(outcome, log=log or None)

    def close(self) -> None:
        self._worker.close()

    def _start(self) -> None:
        try:
            self._worker.call(_open_in_child, self._setup, timeout=_OPEN_S)
        except WorkerEnded as ended:
            log = self._worker.take_log()
            raise FarmError(f"the process {ended} before any case ran\n{log}") from None
        except FarmError:
            self._worker.end_child()
            raise
        self._worker.take_log()


def run_with(context: Context, case: Case, settings: Settings) -> Outcome:
    context.settings = settings
    context.provider(settings.provider)  # An unknown one is no outcome of the case.
    return replace(run_case(case, context), artifacts={})


def _open(setup: Setup) -> Context:
    os.environ.update(setup.environment)
    sys.path.extend(setup.plugin_folders)
    unnamed = "provider" not in setup.settings.model_fields_set
    device = DEVICES[setup.device]()
    context = configure(device, setup.settings, setup.soc, setup.plugins, choose_provider=unnamed)
    context.locate = lambda file: setup.files.get(file.digest, Path(file.path))
    return context


_context: Context


def _open_in_child(setup: Setup) -> None:
    global _context
    _context = _open(setup)


def _call_in_child(function: Callable[..., T], *args: object) -> T:
    return function(_context, *args)
