"""Sweeps and queries from Python."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from farm.errors import FarmError, Incomplete
from farm.store import views
from farm.store.layout import Store
from farm.store.reading import read_results

PathLike = str | os.PathLike[str]


def run(*paths: PathLike, results: PathLike | None = None, **options: object) -> pa.Table:
    """Sweeps as `farm run` does, and returns the rows that it adds to the view `results`.

    Each option is a flag's name: `max_elements=1000`, `strict=True`, `op=["Linear", "Rope"]`,
    `label={"commit": "1f3a"}`. Cases that do not pass are results like any other. Bad input, or
    a sweep that leaves rows without a result, raises FarmError.
    """
    store = _store(results)
    flags = [*_flags(options), f"--results={store.root}", "--format=json"]
    # In a process of its own, which leaves the caller's Ray, signals and environment alone.
    command = [sys.executable, "-m", "farm", "run", *flags, "--", *map(str, paths)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if not done.stdout:
        raise FarmError(done.stderr.rpartition("Error: ")[2].strip())
    swept = json.loads(done.stdout)
    if swept["stopped_by"]:
        raise Incomplete(f"run {swept['run_id']} is incomplete, as {swept['stopped_by']}")
    return read_results(store, store.find(swept["run_id"])).drop_columns(["stands", "final"])


def query(sql: str, *, results: PathLike | None = None) -> pa.Table:
    """Answers a read-only query over the views `results`, `attempts` and `runs`."""
    return views.query_table(_store(results), sql)


def _store(results: PathLike | None) -> Store:
    return Store(Path(results or os.environ.get("FARM_RESULTS") or "results"))


def _flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            yield from (f"{flag}={key}={item}" for key, item in value.items())
        elif isinstance(value, list | tuple):
            yield from (f"{flag}={item}" for item in value)
        elif value is True:
            yield flag
        elif value is not None and value is not False:
            yield f"{flag}={value}"
