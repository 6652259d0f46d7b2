"""Sweeps with the faulty plugin, and reading what they stored."""

import os
import subprocess
import time
from pathlib import Path

from farm.store.layout import Store
from farm.store.reading import read_columns
from farm.store.schema import SCHEMA
from tests.support import warm
from tests.support.rows import add_row, row

FAULTY = ["--plugin", Path(__file__).with_name("faulty.py"), "--provider", "faulty"]


def faulty_row(name, shape="16,64", cells=None, **params):
    """The name is a parameter too, so that each row has a case id of its own."""
    return add_row(name, shape, {"tag": name, **params}, **(cells or {}))


def all_reduce(name, ranks=2, **params):
    params = {"rank": 0, "rankSize": ranks, "allReduceType": "sum", "backend": "hccl", **params}
    return row("AllReduce", params, "4,64", CaseName=name, DataGenType="random")


class Turnstile:
    """Holds a sweep at a known point. Rows that have its `param` wait until they are let through.

    The size of one file counts the calls that have arrived, and another's those that may go on.
    """

    def __init__(self, folder):
        self._folder = folder / "turnstile"
        self._folder.mkdir()
        self.param = {"turnstile": str(self._folder)}
        for name in ("arrived", "allowed"):
            (self._folder / name).touch()

    def arrivals(self):
        return (self._folder / "arrived").stat().st_size

    def let_through(self, calls=1 << 20):
        """Those that wait now, and so many more."""
        os.truncate(self._folder / "allowed", self.arrivals() + calls)


def attempts(root):
    """Of the store's latest run, in each row's order."""
    store = Store(root)
    table = read_columns(store, store.runs()[-1], SCHEMA.names)
    return table.sort_by([("row_id", "ascending"), ("attempt", "ascending")]).to_pylist()


def results(root):
    return [attempt for attempt in attempts(root) if attempt["final"]]


def by_name(records):
    return {record["case_name"]: record for record in records}


def start(*args, env=None):
    """The command, left running. Its stderr joins its stdout.

    Only its children start warm, so that its process id is really the driver's.
    """
    warm.wait_for_server()
    program = f"import sys; sys.executable = {warm.python()!r}; import farm.__main__"
    return subprocess.Popen(
        [warm.COLD_PYTHON, "-c", program, *map(str, args)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (env or {}),
    )


def stored(root):
    store = Store(root)
    runs = store.runs()
    return sum(read_columns(store, runs[-1], ["final"])["final"].to_pylist()) if runs else 0


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the wait timed out"
        time.sleep(0.2)
