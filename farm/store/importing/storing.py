"""Adding batches to the store: all of them or none, and no row twice."""

import hashlib
import logging
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from farm.errors import FarmError
from farm.store.folder import RunFolder
from farm.store.importing.batch import Batch
from farm.store.layout import Store
from farm.store.reading import read_columns
from farm.store.runs import Run, State
from farm.store.schema import SCHEMA
from farm.store.writer import check_writable

log = logging.getLogger(__name__)

_CONTENT = (
    "case_id",
    "provider",
    "case_name",
    "status",
    "error_ratio",
    "latency_us",
    "host_total_us",
)
"""Rows that agree in these are the same result, however their file was saved."""

_CLOCK_SLACK = timedelta(minutes=1)

_FIRST_AND_FINAL = {
    "attempt": 1,
    "purpose": "first",
    "stands": True,
    "final": True,
    "flaky": False,
    "order_dependent": False,
}


@dataclass
class Imported:
    run: Run
    rows: pa.Table
    added: int = 0
    repeated: int = 0
    """Rows that the run had already."""


def store_batches(store: Store, batches: Iterable[Batch], track: str) -> list[Imported]:
    """Stores one run for each time and SoC.

    Rows for a run that an earlier import made are added to it.
    """
    check_writable(store)
    store.root.mkdir(parents=True, exist_ok=True)
    with FileLock(store.root / ".import.lock"):
        earlier = {run.cases_digest: run for run in store.runs(track) if run.imported}
        runs: dict[str, Imported] = {}
        for batch in batches:
            key = _key(batch, track)
            if key in earlier and key not in runs:
                runs[key] = Imported(earlier[key], read_columns(store, earlier[key], SCHEMA.names))
            elif key not in runs:
                runs[key] = Imported(_new_run(batch, track, key), SCHEMA.empty_table())
            _add(runs[key], batch)
        _write(store, [each for each in runs.values() if each.added])
    return sorted(runs.values(), key=lambda each: (each.run.started_at, each.run.run_id))


def _key(batch: Batch, track: str) -> str:
    """A file's own time changes when it is copied, so a file that names no time is known by its
    rows.
    """
    when = (
        batch.started_at.isoformat()
        if batch.started_at
        else sorted(map(repr, _contents(batch.rows)))
    )
    return hashlib.sha256(repr((track, batch.soc, when)).encode()).hexdigest()


def _new_run(batch: Batch, track: str, key: str) -> Run:
    at = batch.started_at or datetime.fromtimestamp(batch.path.stat().st_mtime, timezone.utc)
    if at > datetime.now(timezone.utc) + _CLOCK_SLACK:
        # It would stay the track's latest run, and hide every failure until that day.
        raise FarmError(
            f"{batch.path}: its results are dated {at:%Y-%m-%d %H:%M %Z}, which is in the future; "
            "check the date's order and its time zone"
        )
    return Run(
        run_id=f"{at:%Y%m%d-%H%M%S}-{key[:8]}",
        track=track,
        started_at=at,
        finished_at=at,
        state=State.COMPLETE,
        imported=True,
        command=f"farm import {batch.path.name}",
        provider=batch.rows["provider"][0].as_py(),
        job={"soc": [batch.soc]},
        cases_digest=key,
    )


def _add(imported: Imported, batch: Batch) -> None:
    run, rows = imported.run, batch.rows
    row_ids = pc.binary_join_element_wise(batch.path.name, rows["source_line"].cast("string"), ":")
    if len(imported.rows):
        fresh = pa.array(_fresh(imported.rows, rows))
        rows, row_ids = rows.filter(fresh), row_ids.filter(fresh)
        if pc.any(pc.is_in(row_ids, imported.rows["row_id"].combine_chunks())).as_py():
            row_ids = pc.binary_join_element_wise(row_ids, str(len(imported.rows)), "#")
        if again := pc.sum(
            pc.is_in(rows["case_id"], imported.rows["case_id"].combine_chunks())
        ).as_py():
            message = "%s: run %s has other results for %d of these cases; it keeps both"
            log.warning(message, batch.path, run.run_id, again)
    same = run.model_dump(include={"run_id", "track", "started_at"}) | _FIRST_AND_FINAL
    columns = {name: rows[name] for name in rows.column_names} | {"row_id": row_ids}
    for name, value in same.items():
        columns[name] = pa.repeat(pa.scalar(value, SCHEMA.field(name).type), len(rows))
    parts = [imported.rows, pa.table(columns)] if len(imported.rows) else [pa.table(columns)]
    imported.rows = pa.concat_tables(parts, promote_options="default")
    imported.added += len(rows)
    imported.repeated += len(batch.rows) - len(rows)
    run.planned = len(imported.rows)
    if batch.commit:
        run.labels = {"commit": batch.commit} | run.labels


def _fresh(held: pa.Table, rows: pa.Table) -> list[bool]:
    """Says which rows are not among those held. A file may rightly have equal rows."""
    unmatched = Counter(_contents(held))
    fresh = []
    for content in _contents(rows):
        unmatched[content] -= 1
        fresh.append(unmatched[content] < 0)
    return fresh


def _contents(rows: pa.Table) -> Iterable[tuple[object, ...]]:
    absent = [None] * len(rows)
    columns = (rows[name].to_pylist() if name in rows.column_names else absent for name in _CONTENT)
    return zip(*columns, strict=True)


def _write(store: Store, runs: list[Imported]) -> None:
    """Nothing is moved into place until everything is written, so a full disk changes nothing."""
    with tempfile.TemporaryDirectory(prefix=".import-", dir=store.root) as staging:
        drafts = [RunFolder(Path(staging, each.run.run_id)) for each in runs]
        for draft, each in zip(drafts, runs, strict=True):
            draft.path.mkdir()
            rows = each.rows.replace_schema_metadata(SCHEMA.metadata)
            pq.write_table(rows, draft.parquet, compression="zstd", write_page_checksum=True)
            draft.record.write_text(each.run.model_dump_json(indent=1), encoding="utf-8")
        for draft in drafts:
            folder = store.folder(draft.path.name)
            if folder.path.exists():
                draft.parquet.replace(folder.parquet)
                draft.record.replace(folder.record)
            else:  # Attempts without their record would look like damage.
                folder.path.parent.mkdir(exist_ok=True)
                draft.path.rename(folder.path)
