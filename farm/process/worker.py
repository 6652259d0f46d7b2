"""A child process that calls functions for its owner, and that may crash or hang.

A server process imports the slow modules once, and forks the child that does the work. So a new
child after a crash costs almost nothing, and starts with no state from the one before.
"""

import importlib
import io
import os
import pickle
import secrets
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from farm.errors import FarmError, describe, describe_exit
from farm.process import reaper
from farm.process.output_log import STACK_SIGNAL, read_log, redirect_output

T = TypeVar("T")

_START_S = 300
"""The time for the server's imports, which can be slow on a network disk."""


class WorkerEnded(Exception):
    """The child died, or was stopped because it hung. The message says how it ended."""

    def __init__(self, ending: str, *, timed_out: bool = False) -> None:
        super().__init__(ending)
        self.timed_out = timed_out


class Worker:
    def __init__(
        self,
        preload: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        *,
        plain_answers: bool = False,
    ) -> None:
        """With `plain_answers`, an answer cannot make the owner import or call anything."""
        self._folder = Path(tempfile.mkdtemp(prefix="farm-"))
        self._log = self._folder / "log"
        self._mark = f"{os.environ.get(reaper.MARK, '')}{secrets.token_hex(8)}"
        self._reaper = reaper.Reaper(self._mark, self._folder)
        self._unpickler = _PlainUnpickler if plain_answers else pickle.Unpickler
        self._child: tuple[int, Connection] | None = None
        variables = {**os.environ, **(env or {}), reaper.MARK: self._mark}
        paths = (variables.get("PYTHONPATH"), str(Path(__file__).parents[2]))
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        self._control, its_end = Pipe()
        with its_end, self._log.open("ab") as log:
            self._server = subprocess.Popen(
                [sys.executable, "-m", __name__, str(its_end.fileno()), self._log, *preload],
                cwd=cwd,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[its_end.fileno()],
                start_new_session=True,
            )

    @property
    def has_child(self) -> bool:
        """Without a child, the next call starts one that knows nothing of earlier calls."""
        return self._child is not None

    def call(self, function: Callable[..., T], *args: object, timeout: float | None) -> T:
        """Calls a module-level function in the child. What it raises arrives as a FarmError."""
        pid, pipe = self._child or self._fork()
        try:
            pipe.send_bytes(pickle.dumps((function, args)))
            if not pipe.poll(timeout):
                os.kill(pid, STACK_SIGNAL)
                self._control.poll(2)
                self.end_child()
                raise WorkerEnded(f"was stopped after {timeout:g} s", timed_out=True)
            problem, answer = self._unpickler(io.BytesIO(pipe.recv_bytes())).load()
        except (EOFError, ConnectionError):
            self._control.poll(5)
            raise WorkerEnded(self.end_child()) from None
        if problem:
            raise FarmError(problem)
        result: T = answer
        return result

    def take_log(self) -> str:
        """Returns what the child has printed since the last time."""
        text = read_log(self._log)
        self._log.write_bytes(b"")
        return text.strip()

    def end_child(self) -> str:
        """Kills the child and its process group, and returns how the child ended."""
        if self._child is None:
            return "had not started"
        (pid, pipe), self._child = self._child, None
        pipe.close()
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        return describe_exit(self._from_server())

    def close(self) -> None:
        reaper.clean_up(self._mark, self._folder)
        self._reaper.dismiss()
        self._control.close()
        self._server.wait()

    def _fork(self) -> tuple[int, Connection]:
        pipe, its_end = Pipe()
        with its_end, suppress(ConnectionError):
            send_handle(self._control, its_end.fileno(), self._server.pid)
        self._child = self._from_server(), pipe
        return self._child

    def _from_server(self) -> int:
        try:
            if not self._control.poll(_START_S):
                raise WorkerEnded(f"gave no answer in {_START_S} s", timed_out=True)
            return int(self._control.recv())
        except (EOFError, ConnectionError):
            raise WorkerEnded(describe_exit(self._server.wait())) from None


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise FarmError(f"the answer of a child process refers to {module}.{name}")


def _serve(control: Connection, log: Path) -> None:
    """Forks a child for each pipe that the owner sends, and reports its pid and its exit code."""
    while True:
        pipe = Connection(recv_handle(control))
        pid = os.fork()
        if pid == 0:
            control.close()
            redirect_output(log)
            _answer_calls(pipe)
        os.setpgid(pid, pid)
        pipe.close()
        control.send(pid)
        control.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _answer_calls(pipe: Connection) -> NoReturn:
    pid = os.getpid()
    os.set_inheritable(pipe.fileno(), False)
    try:
        while os.getpid() == pid:
            request = pipe.recv_bytes()
            answer: tuple[str | None, Any]
            try:
                function, args = pickle.loads(request)
                answer = None, function(*args)
            except FarmError as error:
                answer = str(error), None
            except Exception as error:
                traceback.print_exc()
                answer = describe(error), None
            sys.stdout.flush()
            sys.stderr.flush()
            if os.getpid() == pid:  # A copy that the function has forked must not answer too.
                pipe.send_bytes(pickle.dumps(answer))
    except SystemExit as stop:
        os._exit(stop.code if isinstance(stop.code, int) else 1)
    finally:
        os._exit(1)


if __name__ == "__main__":
    for module in sys.argv[3:]:
        importlib.import_module(module)
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
