"""Stores with made-up results, written without a sweep."""

import json
from datetime import datetime, timedelta, timezone

import pyarrow.parquet as pq

from farm.cases import identity
from farm.store.runs import Run, new_run_id
from farm.store.writer import RunWriter
from tests.support.command import invoke

FIRST_DAY = datetime(2025, 1, 1, 2, tzinfo=timezone.utc)


def day_of(moment):
    return (moment - FIRST_DAY).days


def result(name="Add", **columns):
    """A passing row. Equal names give equal case ids, unless `case_id` is given."""
    timed = columns.get("latency_us") is not None
    soc = columns.get("soc", "Ascend910B")
    return {
        "case_id": identity.case_id(name),
        "case_name": name,
        "op": "ElewiseOperation",
        "kind": "perf" if timed else "func",
        "dtype": "float16",
        "source_file": "cases.csv",
        "attempt": 1,
        "purpose": "first",
        "stands": True,
        "flaky": False,
        "order_dependent": False,
        "soc": soc,
        "target_soc": soc,
        "chip": f"{soc}3",
        "node": "node1",
        "device": "npu",
        "device_id": "node1:npu:0",
        "provider": "torch",
        "status": "passed",
        "judged_by": "provider",
        "error_basis": "seed 0",
        "timing_method": "event/warm" if timed else None,
    } | columns


def remeasured(name, first_us, second_us, **columns):
    """Both attempts of a perf case that looked slower. The second is on another card."""
    second = {"attempt": 2, "purpose": "confirm", "device_id": "node1:npu:1"}
    return [
        result(name, row_id=name, latency_us=first_us, **columns),
        result(name, row_id=name, latency_us=second_us, **second | columns),
    ]


def live_run(store, rows, day=None, **fields):
    """A run that is still being written. By default it starts a day after the last."""
    day = len(list(store.root.glob("runs/*"))) if day is None else day
    started_at = FIRST_DAY + timedelta(days=day)
    counting = [(line, row) for line, row in enumerate(rows) if row["stands"]]
    planned = len({row.get("row_id", line) for line, row in counting})
    fields = {"run_id": new_run_id(started_at), "planned": planned} | fields
    run = Run(started_at=started_at, **fields)
    writer = RunWriter(store, run)
    for line, row in enumerate(rows, start=2):
        place = {"row_id": f"cases.csv:{line}", "source_line": line}
        writer.add(run.model_dump(include={"run_id", "track", "started_at"}) | place | row)
    writer.flush()
    return writer


def add_run(store, rows, day=None, stopped_by=None, **fields):
    """`fields` are those of Run."""
    writer = live_run(store, rows, day, **fields)
    writer.finish(stopped_by, at=writer.run.started_at + timedelta(minutes=10))
    return writer.run


def add_series(store, name="Add", track="default", **columns):
    """One run for each item of the columns that are lists. The other columns stay the same."""
    lists = {column: values for column, values in columns.items() if isinstance(values, list)}
    return [
        add_run(store, [result(name, **columns | dict(zip(lists, row, strict=True)))], track=track)
        for row in zip(*lists.values(), strict=True)
    ]


def damage(store, run, where="end"):
    """Cuts a run's file short, or spoils its `middle`, where the case ids lie."""
    path = store.folder(run.run_id).parquet
    data = path.read_bytes()
    if where == "end":
        path.write_bytes(data[: len(data) // 2])
    else:
        footer = pq.read_metadata(path)
        chunk = footer.row_group(0).column(footer.schema.names.index("case_id"))
        start, size = chunk.dictionary_page_offset, chunk.total_compressed_size
        path.write_bytes(data[:start] + b"\xff" * size + data[start + size :])
    return path


def files_with(text, folder):
    """The files below the folder that hold the text. A Parquet file is unpacked first."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files

    def content(path):
        is_packed = path.suffix == ".parquet"
        return str(pq.read_table(path).to_pylist()).encode() if is_packed else path.read_bytes()

    return [path for path in files if text.encode() in content(path) or text in str(path)]


def records(store, *command, status=None):
    """What a command prints as JSON. `status` is the exit status that it must have.

    By default that is 0, or 1 if the command is `regressions` and lists an open one.
    """
    done = invoke(*command, "--results", store.root, "--format", "json")
    printed = json.loads(done.stdout or "null")
    if status is None:
        changes = printed if command[0] == "regressions" else None
        status = int(any(change["state"] == "open" for change in changes or ()))
    assert done.exit_code == status, done.output
    return printed
