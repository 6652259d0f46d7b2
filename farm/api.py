"""Sweeps and queries from Python."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from farm.analysis import queries
from farm.analysis.regressions import read_changes
from farm.errors import FarmError, Incomplete
from farm.store import views
from farm.store.layout import Store
from farm.store.reading import DamagedRun, read_results, runs_of, with_commit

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
    stored = store.find(swept["run_id"])
    return with_commit(read_results(store, stored).drop_columns(["stands", "final"]), stored)


def query(
    sql: str, parameters: views.Parameters | None = None, *, results: PathLike | None = None
) -> pa.Table:
    """Answers a read-only query over the views `results`, `attempts`, `runs` and `regressions`.

    `parameters` is a list for the query's `?`, or a mapping for its `$name`.
    """
    return queries.query(_store(results), sql, parameters)


def regressions(
    *,
    track: str | None = None,
    all: bool = False,
    kind: str | None = None,
    op: str | None = None,
    soc: str | None = None,
    owner: str | None = None,
    results: PathLike | None = None,
) -> pa.Table:
    """Returns what `farm regressions` lists, as rows of the view `regressions`.

    It raises FarmError if none is open and a damaged run may hide one.
    """
    store = _store(results)
    track = track or store.usual_track()
    found = read_changes(store, runs_of(store, track))
    changes = found.chosen(store, kind, op, soc, owner)
    damaged = [*found.damaged, *store.unreadable(track)]
    if damaged and not any(change.is_open for change in changes):
        names = " ".join(each.run_id for each in damaged)
        raise DamagedRun(f"damaged runs may hide a regression: {names}")
    return queries.changes_table(change for change in changes if all or change.is_open)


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
