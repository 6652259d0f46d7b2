"""Imports the slow modules once, and forks a process for each client."""

import atexit
import ctypes
import filecmp
import gc
import importlib
import importlib.machinery
import io
import itertools
import marshal
import os
import pkgutil
import resource
import runpy
import select
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

PRELOADED = [
    "pydantic.v1",
    "pyarrow.json",
    "ray.dag.compiled_dag_node",
    "ray._common.usage.usage_lib",
    "ray._private.runtime_env.agent.main",
    "ray.dashboard.agent",
    "ray.util.state",
    "torch.fx.experimental.symbolic_shapes",
]
"""Beside every module of the farm. Many processes would each import these later."""
READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG", "OMP_", "MKL_", "MALLOC_", "TORCH_", "COVERAGE_")
"""A forked process cannot follow these variables, so a client that changes one is declined."""
FOLLOWED = ("PYTHONPATH", "PYTHONUNBUFFERED", "PYTHONBREAKPOINT", "TORCH_DEVICE_BACKEND_AUTOLOAD")


def preload():
    import farm
    from farm.cluster.launcher import confined

    with confined():  # Ray is imported with the settings that keep it on loopback.
        own = [module.name for module in pkgutil.walk_packages(farm.__path__, "farm.")]
        for name in own + PRELOADED:
            if name != "farm.__main__":
                with suppress(ImportError):  # Whichever process needs it then reports it.
                    importlib.import_module(name)
    farm.registry._import_extensions.cache_clear()  # A client may have extensions on its path.
    gc.freeze()


def fixed_at_start(pid, env):
    """What a forked process takes from the server, whatever its client has."""
    process = Path(f"/proc/{pid}")
    return (
        {
            name: env[name]
            for name in env
            if name.startswith(READ_AT_START) and name not in FOLLOWED
        },
        [(process / "ns" / name).readlink() for name in ("net", "mnt", "user")],
        [
            line
            for line in (process / "status").read_text().splitlines()
            if line.startswith(("Uid", "CapEff", "TracerPid", "Umask"))
        ],
    )


def serve(listener):
    """Returns in each forked process, with its client's request and files."""
    own = fixed_at_start(os.getpid(), os.environ)
    if sys.stdin in select.select([listener, sys.stdin], [], [])[0]:
        sys.exit()
    preload()
    children = {}  # By the descriptor that becomes readable when the child ends.
    while True:
        clients = {client: pid for pid, client in children.values()}
        ready = select.select([sys.stdin, listener, *children, *clients], [], [])[0]
        if sys.stdin in ready:
            os._exit(0)
        for client in clients.keys() & ready:  # A client sends nothing more, so it has died.
            os.kill(clients[client], signal.SIGKILL)
            time.sleep(0.002)
        for ended in children.keys() & ready:
            pid, client = children.pop(ended)
            os.close(ended)
            with client:
                send_number(client, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        if listener in ready:
            client = listener.accept()[0]
            request, files = receive_request(client, own)
            if request and (pid := os.fork()) == 0:
                for each in (listener, client, *clients):
                    each.close()
                for ended in children:
                    os.close(ended)
                return request, files
            for file in files:
                os.close(file)
            if request:
                children[os.pidfd_open(pid)] = pid, client
                send_number(client, pid)
            else:
                client.close()


def receive_request(client, own):
    """The request is None if the client has died, or needs an interpreter of its own."""
    length, files, _, _ = socket.recv_fds(client, 4, 250)
    with suppress(OSError, EOFError):
        size = int.from_bytes(length, sys.byteorder)
        request = marshal.loads(client.recv(size, socket.MSG_WAITALL) if size else b"")
        if fixed_at_start(request[0], request[2]) == own:
            return request, files
    return None, files


def send_number(client, number):
    with suppress(OSError):
        client.sendall(number.to_bytes(4, sys.byteorder, signed=True))


def take_over_environment(env):
    os.environ.clear()
    os.environ.update({"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"} | env)  # As `import farm` does.
    tempfile.tempdir = None
    from ray._private import utils, worker

    # Ray reads these as it is imported.
    worker.global_worker.original_visible_accelerator_ids = utils.get_visible_accelerator_ids()
    # The reaper finds its marks in /proc, which shows the memory where the variables began.
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[47:49])
    block = b"".join(b"%s=%s\0" % variable for variable in os.environb.items())
    ctypes.memmove(start, block.ljust(end - start, b"\0"), end - start)


def take_over_process(client_pid, ignored_signals):
    from farm.process.reaper import die_with_parent

    die_with_parent()
    os.setsid()
    os.chdir(f"/proc/{client_pid}/cwd")
    os.sched_setaffinity(0, os.sched_getaffinity(client_pid))
    for limit in (resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE, resource.RLIMIT_AS):
        resource.setrlimit(limit, resource.prlimit(client_pid, limit))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in ignored_signals:
        signal.signal(number, signal.SIG_IGN)


def take_over_files(numbers, received, unbuffered):
    above = max(*numbers, *received) + 1
    for offset, file in enumerate(received):
        os.dup2(file, above + offset)
        os.close(file)
    for offset, number in enumerate(numbers):
        os.dup2(above + offset, number)
        os.close(above + offset)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        file = io.FileIO(number, "w" if number else "r", closefd=False)
        buffer = (io.BufferedWriter if number else io.BufferedReader)(file)
        model, by_line = getattr(sys, name), unbuffered or number == 2 or file.isatty()
        stream = io.TextIOWrapper(buffer, model.encoding, model.errors, line_buffering=by_line)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def is_preloaded(package):
    """Ray sends its workers a copy of the driver's package, which is usually the same."""
    own = Path(sys.modules["farm"].__file__).parent
    names = (path.relative_to(own) for path in own.rglob("*.py"))
    return package == own or not any(filecmp.cmpfiles(own, package, names, shallow=False)[1:])


def take_over_imports(first, standard_path):
    extra = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    sys.path[:] = [first, *extra, *standard_path]
    sys.path_importer_cache.clear()
    find = importlib.machinery.PathFinder.find_spec
    if (farm := find("farm")) and not is_preloaded(Path(farm.origin).parent):
        for name in [name for name in sys.modules if name.partition(".")[0] == "farm"]:
            del sys.modules[name]
    if find("sitecustomize", extra):
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")


def run_program(arguments, standard_path):
    kind, *rest = itertools.dropwhile(lambda word: word in ("-B", "-u"), arguments)
    if kind == "-m":
        sys.argv = rest
        take_over_imports(str(Path.cwd()), standard_path)
        if rest[0] != "farm":  # Or runpy would warn that it is imported already.
            sys.modules.pop(rest[0], None)
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif kind == "-c":
        sys.argv = [kind, *rest[1:]]
        take_over_imports("", standard_path)
        exec(rest[0], {"__name__": "__main__"})
    else:
        sys.argv = [kind, *rest]
        take_over_imports(str(Path(kind).absolute().parent), standard_path)
        runpy.run_path(kind, run_name="__main__")


def main():
    status = [1]

    @atexit.register  # It runs last, and skips the slow teardown of torch's modules.
    def end():
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status[0])

    extra = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    standard_path = [folder for folder in sys.path[1:] if folder not in extra]
    sys.path[0] = str(Path(__file__).parents[3])
    request, received = serve(socket.socket(fileno=int(sys.argv[1])))

    client_pid, arguments, env, numbers, ignored_signals = request
    take_over_environment(env)
    take_over_process(client_pid, ignored_signals)
    take_over_files(numbers, received, "-u" in arguments[:1] or "PYTHONUNBUFFERED" in env)
    sys.executable = sys.argv[2]
    try:
        run_program(arguments, standard_path)
        status[0] = 0
    except SystemExit as stop:
        status[0] = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise


if __name__ == "__main__":
    main()
