"""A stand-in for `python` whose processes start with torch, Ray and the farm already imported.

One sweep starts at least five Python processes, and nearly all of its time goes on their imports.
`server.py` imports once, and forks a process for each request of `client.py`. The client takes the
place of `sys.executable`, so the farm and Ray start their own children through it too.
"""

import atexit
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

COLD_PYTHON = sys.executable
"""The real interpreter. Whatever it starts is cold too."""

_HERE = Path(__file__).parent


def python():
    """The stand-in's path, or the real interpreter's if no server was started."""
    return os.environ.get("FARM_TEST_PYTHON", COLD_PYTHON)


@cache
def wait_for_server():
    """For before a cold process starts Ray, whose agents may take only some seconds to start."""
    subprocess.run([python(), "-c", "import torch"], check=True)


def start_server():
    """The workers of xdist share their parent's. It imports nothing before the first request."""
    if "FARM_TEST_PYTHON" in os.environ:
        return
    # Without this, Ray's agents take the raylet for dead, because it is not their parent.
    os.environ["RAY_enable_pipe_based_agent_to_parent_health_check"] = "1"  # noqa: SIM112
    client = Path(tempfile.mkdtemp(prefix="warm-", dir="/tmp"), "python")  # Short, for a socket.
    atexit.register(shutil.rmtree, client.parent)
    client.write_text(f"#!{COLD_PYTHON} -IS\n{(_HERE / 'client.py').read_text()}")
    client.chmod(0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{client}.socket")
        listener.listen(128)
        server = subprocess.Popen(
            [COLD_PYTHON, _HERE / "server.py", str(listener.fileno()), client],
            stdin=subprocess.PIPE,  # The server ends when this closes.
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
            env=os.environ | {"ROOM_FOR_VARIABLES": "." * 65536},
        )
    atexit.register(server.communicate)
    os.environ["FARM_TEST_PYTHON"] = str(client)
