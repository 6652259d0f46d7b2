"""Running the `farm` command."""

import os
import subprocess

from click.testing import CliRunner

from farm.cli import main
from tests.support import warm

FARM = [warm.python(), "-m", "farm"]
COLD_FARM = [warm.COLD_PYTHON, "-m", "farm"]
"""As users run it, for a test that watches the whole tree of processes."""


def invoke(*args):
    """In this process, for commands that start no Ray."""
    return CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)


def spawn(*args, env=None, cwd=None):
    """In a process of its own. A sweep takes about two seconds, so give one many rows."""
    done = subprocess.run(
        [*FARM, *map(str, args)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done
