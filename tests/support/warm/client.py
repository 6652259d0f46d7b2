"""Asks the server for a process, and stands for it: the two share signals, files and their end.

What the server declines runs in the real interpreter. This imports only built-in modules, which
keeps its own start at a few milliseconds.
"""

import _signal as signal
import _socket as socket
import marshal
import os
import sys

FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1)


def is_served(arguments):
    """Any other program may be there to see what it imports."""
    program = "".join([word for word in arguments if word not in ("-B", "-u", "-m", "-c")][:1])
    if program == "farm":  # `farm serve` imports nothing slow, and is found again by its id.
        return "serve" not in arguments
    starts = ("farm.", "setup.py", "import torch", "from multiprocessing.spawn ")
    return program.lstrip().startswith(starts) or "-packages/ray/" in program


def inherited_files():
    names = os.listdir("/proc/self/fd")  # noqa: PTH208
    return [int(name) for name in names if os.access(f"/proc/self/fd/{name}", os.F_OK)]


def receive_number(server):
    data = server.recv(4, socket.MSG_WAITALL)
    return int.from_bytes(data, sys.byteorder, signed=True) if data else None


def request_process(server, files):
    """Returns the new process's id, or None if the server declines or is gone."""
    ignored = [number for number in FORWARDED if signal.getsignal(number) == signal.SIG_IGN]
    request = marshal.dumps((os.getpid(), sys.argv[1:], dict(os.environ), files, ignored))
    rights = b"".join(file.to_bytes(4, sys.byteorder) for file in files)
    try:
        server.connect(f"{__file__}.socket")
        length = len(request).to_bytes(4, sys.byteorder)
        server.sendmsg([length], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)])
        server.sendall(request)
        return receive_number(server)
    except OSError:
        return None


def main():
    files, arguments = inherited_files(), sys.argv[1:]
    server = socket.socket(socket.AF_UNIX)
    pid = request_process(server, files) if is_served(arguments) else None
    if pid is None:
        os.execv(sys.executable, [sys.executable, *arguments])
    for number in FORWARDED:
        signal.signal(number, lambda number, _: os.kill(pid, number))
    for file in files:
        os.close(file)
    status = receive_number(server)
    if status is not None and status >= 0:
        os._exit(status)
    number = -status if status else signal.SIGKILL
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


if __name__ == "__main__":
    main()
