"""Copies of many small runs in one file, since opening a file costs more than reading such a run.

A pack is a cache. It counts only while the files of all its runs are as they were when it was made.
Whoever reads many runs that are in no pack makes one, if the store can be written.
"""

import json
import logging
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from farm.files import atomic
from farm.store.baselines import PrunedRun
from farm.store.journal import READ_ERRORS
from farm.store.layout import Store
from farm.store.reading import DamagedRun, read_stored, with_commit
from farm.store.runs import Run, State
from farm.store.schema import SCHEMA

log = logging.getLogger(__name__)

FEWEST_RUNS = 32
_MOST_RUNS = 4 * FEWEST_RUNS
_SMALL_BYTES = 128 << 10
_INDEX_KEY = b"farm.pack"
_SCHEMA_CHECKSUM = zlib.crc32(SCHEMA.serialize())


@dataclass(frozen=True, eq=False)
class Pack:
    """Its file has the stored columns, and each run's label `commit`."""

    path: Path
    rows: dict[str, range]
    """The rows of each run's attempts, by its id."""


def packs_of(store: Store, runs: Sequence[Run]) -> dict[str, Pack]:
    """Returns the pack of each run that has one, by the run's id."""
    if len(runs) < FEWEST_RUNS:
        return {}
    runs = [run for run in runs if not isinstance(run, PrunedRun)]
    packed = _by_run(store)
    if len(_unpacked(store, runs, packed)) >= FEWEST_RUNS:
        try:
            _folder(store).mkdir(exist_ok=True)
            with FileLock(_folder(store) / ".lock", timeout=0):
                remove_outdated(store)
                _pack(store, _unpacked(store, runs, _by_run(store)))
        except OSError as error:  # Another process is packing, or the store cannot be written.
            log.debug("the runs were not packed: %s", error)
        packed = _by_run(store)
    return {run.run_id: packed[run.run_id] for run in runs if run.run_id in packed}


def remove_outdated(store: Store) -> None:
    """Removes the packs of which a run has changed or gone."""
    for path in _paths(store):
        if not _opened(store, path):
            path.unlink(missing_ok=True)


def discard(pack: Pack) -> None:
    """For a pack that turns out to be damaged."""
    with suppress(OSError):
        pack.path.unlink()


def _folder(store: Store) -> Path:
    return store.root.absolute() / "packs"


def _paths(store: Store) -> list[Path]:
    return sorted(_folder(store).glob("*.parquet"))


def _by_run(store: Store) -> dict[str, Pack]:
    """No two of the packs share a run, so that no result is counted twice."""
    packed: dict[str, Pack] = {}
    for path in _paths(store):
        if (pack := _opened(store, path)) and packed.keys().isdisjoint(pack.rows):
            packed.update(dict.fromkeys(pack.rows, pack))
    return packed


def _opened(store: Store, path: Path) -> Pack | None:
    rows, start = {}, 0
    with suppress(*READ_ERRORS, KeyError, TypeError):
        footer = pq.read_metadata(path)
        checksum, index = json.loads(footer.metadata[_INDEX_KEY])
        for run_id, count, stamp in index:
            if checksum != _SCHEMA_CHECKSUM or stamp != _stamp(store, run_id):
                return None
            rows[run_id], start = range(start, start + count), start + count
        return Pack(path, rows) if start == footer.num_rows else None
    return None


def _stamp(store: Store, run_id: str) -> list[int]:
    """Its first number is the size of the attempts. A run that is resumed gets a new record."""
    folder = store.folder(run_id)
    stats = (folder.parquet.stat(), folder.record.stat())
    return [number for stat in stats for number in (stat.st_size, stat.st_mtime_ns)]


def _unpacked(store: Store, runs: Sequence[Run], packed: dict[str, Pack]) -> list[Run]:
    small = {}
    for run in runs:
        if run.run_id not in packed and run.state is not State.RUNNING:
            with suppress(OSError):
                if _stamp(store, run.run_id)[0] <= _SMALL_BYTES:
                    small[run.run_id] = run
    return list(small.values())


def _pack(store: Store, runs: Sequence[Run]) -> None:
    index, tables = [], []
    for run, stamp, table in _sound(store, runs):
        index.append((run.run_id, len(table), stamp))
        tables.append(table)
        if len(index) % FEWEST_RUNS == 0:  # Many small arrays take far more memory than one.
            tables = [pa.concat_tables(tables).combine_chunks()]
        if len(index) == _MOST_RUNS:
            _write(store, tables, index)
            index, tables = [], []
    if index:
        _write(store, tables, index)


def _sound(store: Store, runs: Sequence[Run]) -> Iterator[tuple[Run, list[int], pa.Table]]:
    """A damaged run stays outside, so that every reader still names it."""
    for run in runs:
        folder = store.folder(run.run_id)
        with suppress(DamagedRun, *READ_ERRORS):
            stamp = _stamp(store, run.run_id)
            if not folder.journals():
                yield run, stamp, with_commit(read_stored(folder), run)


def _write(store: Store, tables: Sequence[pa.Table], index: Sequence[object]) -> None:
    metadata = {_INDEX_KEY: json.dumps([_SCHEMA_CHECKSUM, index])}
    table = pa.concat_tables(tables).replace_schema_metadata(metadata)
    with atomic.replacing(_folder(store) / f"{uuid.uuid4().hex}.parquet") as draft:
        pq.write_table(table, draft, compression="zstd", write_page_checksum=True)
