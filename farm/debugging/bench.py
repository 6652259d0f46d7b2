"""Where a replay runs its cases: in this process, or in a child that may crash or hang."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Protocol

from farm.cases.model import Case
from farm.errors import FarmError, describe, describe_exit
from farm.execution.opening import open_context
from farm.execution.runner import run_case
from farm.operators.base import OPERATORS
from farm.outcome import Outcome, Status
from farm.settings import Settings
from farm.socs import Soc

_LOG_BYTES = 16_000
_STACK_SIGNAL = signal.SIGUSR2
"""Makes a child print its stack, and end."""


@dataclass(frozen=True)
class Setup:
    device: str
    settings: Settings
    soc: Soc
    plugins: tuple[Path, ...]
    plugin_folders: tuple[str, ...]
    """Where the plugins lay, beside whatever they import."""
    environment: Mapping[str, str]


class Bench(Protocol):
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
    """Children are forked from a server that has imported torch, so a new one is cheap."""

    def __init__(self, setup: Setup) -> None:
        os.environ.update(setup.environment)  # The loader reads its paths as the server starts.
        self._setup = setup
        self._folder = tempfile.TemporaryDirectory(prefix="farm-")
        self._log = Path(self._folder.name, "log")
        self._child: tuple[BaseProcess, Connection] | None = None

    def run(self, case: Case, settings: Settings) -> Outcome:
        process, pipe = self._child or self._start()
        assert process.pid
        self._log.write_bytes(b"")
        try:
            pipe.send((case, settings))
            limit = case.time_limit or settings.timeout
            if pipe.poll(limit):
                outcome = _received(pipe)
            else:
                os.kill(process.pid, _STACK_SIGNAL)
                process.join(2)
                outcome = Outcome(Status.TIMEOUT, f"no result within {limit:g} s", poisoned=True)
        except (EOFError, ConnectionError):
            outcome = Outcome(Status.CRASHED, f"the process {_end_of(process)}", poisoned=True)
        log = "\n".join(filter(None, [self._printed(), outcome.log]))
        if outcome.poisoned:
            self._stop()
        return replace(outcome, log=log or None)

    def close(self) -> None:
        self._stop()
        self._folder.cleanup()

    def _start(self) -> tuple[BaseProcess, Connection]:
        server = multiprocessing.get_context("forkserver")
        server.set_forkserver_preload([__name__])
        pipe, its_end = server.Pipe()
        process = server.Process(target=_serve, args=(self._setup, its_end, self._log))
        process.start()
        its_end.close()
        self._child = process, pipe
        try:
            if problem := pipe.recv():
                raise problem
        except EOFError:
            ending = f"{_end_of(process)} before any case ran"
            raise FarmError(f"the replay's process {ending}\n{self._printed()}") from None
        return process, pipe

    def _stop(self) -> None:
        if self._child:
            process, pipe = self._child
            assert process.pid
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join()
            pipe.close()
            self._child = None

    def _printed(self) -> str:
        with self._log.open("rb") as file:
            file.seek(max(0, self._log.stat().st_size - _LOG_BYTES))
            return file.read().decode(errors="replace").strip()


def _received(pipe: Connection) -> Outcome:
    answer: Outcome | FarmError = pipe.recv()
    if isinstance(answer, FarmError):
        raise answer
    return answer


def _end_of(process: BaseProcess) -> str:
    process.join(5)
    return describe_exit(process.exitcode or 0)


def _serve(setup: Setup, pipe: Connection, log: Path) -> None:
    os.setsid()  # So that whatever a case starts can be ended with it.
    threading.Thread(target=_outlive_nobody, daemon=True).start()
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    faulthandler.enable(descriptor, all_threads=False)
    faulthandler.register(_STACK_SIGNAL, descriptor, all_threads=False, chain=True)
    try:
        bench = ThisProcess(setup)
        pipe.send(None)
        while True:
            outcome = bench.run(*pipe.recv())
            sys.stdout.flush()
            pipe.send(replace(outcome, artifacts={}))
    except Exception as error:
        pipe.send(FarmError(str(error) if isinstance(error, FarmError) else describe(error)))


def _outlive_nobody() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.killpg(0, signal.SIGKILL)
