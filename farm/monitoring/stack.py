"""Starting and stopping `farm serve`, Prometheus, Alertmanager and Pushgateway, on loopback."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
from filelock import FileLock
from pydantic import BaseModel, TypeAdapter, ValidationError

from farm.errors import FarmError
from farm.files import atomic
from farm.files.escaping import file_name
from farm.monitoring import stack_config
from farm.monitoring.addresses import DEFAULT_PORT, LOOPBACK, check_url
from farm.secret_values import private_folder
from farm.store.layout import Store

_NAMES = ("farm", "prometheus", "alertmanager", "pushgateway")
"""The servers, in the order of their ports."""

_START_SECONDS = 120
_STOP_SECONDS = 15


class StackServer(BaseModel):
    name: str
    port: int
    pid: int
    born: float
    """Tells our process from a later one that was given its pid."""

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def process(self) -> psutil.Process | None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            if abs(_birth(process) - self.born) < 1 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None


_SERVERS = TypeAdapter(list[StackServer])


class Stack:
    """Its pids, logs and data are kept in the store's `monitoring` folder.

    The copies of the configs hold passwords and URLs, and Alertmanager's log quotes URLs. These are
    kept in a folder of the user's own.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.folder = store.root.resolve() / "monitoring"
        self._private = private_folder("monitoring") / file_name(str(self.folder))
        self._record = self.folder / "servers.json"
        self._lock = FileLock(self.folder / "lock")

    def servers(self) -> list[StackServer]:
        """Returns the servers that were started, whether or not they still run."""
        try:
            return _SERVERS.validate_json(self._record.read_bytes())
        except FileNotFoundError:
            return []
        except ValidationError:
            raise FarmError(f"{self._record} is damaged; end the servers and delete it") from None

    def up(self, configs: Path, first_port: int, webhook: str | None = None) -> list[StackServer]:
        """Starts all four or none. With port 0, each takes any free port."""
        if webhook:
            check_url(webhook, "--webhook")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._private.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock:
            if any(server.process() for server in self.servers()):
                raise FarmError("the stack is already up; stop it with `farm stack down`")
            ports = _free_ports(first_port)
            commands = self._commands(ports)
            self._write_configs(configs, ports, webhook)
            servers: list[StackServer] = []
            try:
                for name in _NAMES:
                    servers.append(self._start(name, ports[name], commands[name]))
                    atomic.write_text(self._record, _SERVERS.dump_json(servers).decode())
                for server in servers:
                    self._await(server)
            except BaseException:
                self._stop(servers)
                raise
            return servers

    def down(self) -> list[StackServer]:
        """Returns the servers that were running."""
        if not self._record.exists():
            return []
        with self._lock:
            running = [server for server in self.servers() if server.process()]
            self._stop(running)
            return running

    def log(self, name: str) -> Path:
        return (self._private if name == "alertmanager" else self.folder) / f"{name}.log"

    def _write_configs(self, configs: Path, ports: dict[str, int], webhook: str | None) -> None:
        moved = {
            f"{LOOPBACK}:{default}": f"{LOOPBACK}:{ports[name]}"
            for default, name in enumerate(_NAMES, start=DEFAULT_PORT)
        }
        for name, text in (
            ("prometheus.yml", stack_config.for_prometheus(configs, moved)),
            ("alertmanager.yml", stack_config.for_alertmanager(configs, webhook)),
        ):
            (self.folder / name).unlink(missing_ok=True)  # The first release kept it there.
            with atomic.replacing(self._private / name) as draft:
                draft.touch(mode=0o600)
                draft.write_text(text, encoding="utf-8")

    def _commands(self, ports: dict[str, int]) -> dict[str, list[str]]:
        def web(name: str) -> list[str]:
            address = f"{LOOPBACK}:{ports[name]}"
            return [
                _program(name),
                f"--web.listen-address={address}",
                f"--web.external-url=http://{address}",
            ]

        return {
            "farm": [
                *(sys.executable, "-m", "farm", "serve", f"--results={self._store.root.resolve()}"),
                f"--port={ports['farm']}",
            ],
            "prometheus": [
                *web("prometheus"),
                f"--config.file={self._private / 'prometheus.yml'}",
                f"--storage.tsdb.path={self.folder / 'prometheus'}",
                "--storage.tsdb.retention.time=1y",
            ],
            "alertmanager": [
                *web("alertmanager"),
                f"--config.file={self._private / 'alertmanager.yml'}",
                f"--storage.path={self.folder / 'alertmanager'}",
                "--cluster.listen-address=",  # Empty turns clustering, and its open port, off.
            ],
            "pushgateway": [
                *web("pushgateway"),
                f"--persistence.file={self.folder / 'pushgateway.data'}",
            ],
        }

    def _start(self, name: str, port: int, command: list[str]) -> StackServer:
        with self.log(name).open("wb") as log:
            process = psutil.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        return StackServer(name=name, port=port, pid=process.pid, born=_birth(process))

    def _await(self, server: StackServer) -> None:
        _wait_until(lambda: not server.process() or _is_ready(server.port), _START_SECONDS)
        if not (server.process() and _is_ready(server.port)):
            log = self.log(server.name)
            lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
            causes = [line for line in lines if "error" in line.lower()] or lines[-1:]
            raise FarmError("\n".join([f"{server.name} did not start. From {log}:", *causes[:3]]))

    def _stop(self, servers: list[StackServer]) -> None:
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for server in servers:
                if process := server.process():
                    with suppress(psutil.NoSuchProcess):
                        end(process)
            _wait_until(lambda: not any(server.process() for server in servers), _STOP_SECONDS)
        self._record.unlink(missing_ok=True)


def _birth(process: psutil.Process) -> float:
    """Returns the start in seconds after boot. Setting the clock does not change it."""
    return process.create_time() - psutil.boot_time()


def _program(name: str) -> str:
    package = name if name == "prometheus" else f"prometheus-{name}"
    path = shutil.which(package) or shutil.which(name)
    if path is None:
        raise FarmError(f"{name} is not installed; on Debian or Ubuntu: apt install {package}")
    return path


def _free_ports(first: int) -> dict[str, int]:
    ports = {}
    with ExitStack() as held:
        for offset, name in enumerate(_NAMES):
            port = first and first + offset
            try:
                listener = held.enter_context(socket.create_server((LOOPBACK, port)))
            except OSError as error:
                raise FarmError(
                    f"{name} cannot have port {port}: {os.strerror(error.errno or 0)};"
                    " choose another --port"
                ) from error
            ports[name] = listener.getsockname()[1]
    return ports


def _is_ready(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", "/-/ready")
            return connection.getresponse().status == http.client.OK
    except (OSError, http.client.HTTPException):
        return False


def _wait_until(done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        time.sleep(0.05)
