"""One run's rows as Arrow, whether it has ended or is still being written."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from farm.errors import FarmError
from farm.store.journal import read_attempts
from farm.store.layout import RunFolder, Store
from farm.store.runs import FORMAT_VERSION, Run
from farm.store.schema import SCHEMA, VERSION_KEY

log = logging.getLogger(__name__)

T = TypeVar("T")

_READ_ERRORS = (OSError, ValueError, pa.ArrowException)


class DamagedRun(FarmError):
    """The message names the file."""


def runs_of(store: Store, track: str) -> list[Run]:
    """Oldest first. An empty store, or a track that it lacks, is refused."""
    runs = store.runs(track)
    return runs or [store.find("latest", track)]


def read_each(runs: Iterable[Run], read: Callable[[Run], T]) -> Iterator[tuple[Run, T]]:
    """A damaged run is named and left out, so that the others still answer."""
    for run in runs:
        try:
            yield run, read(run)
        except DamagedRun as error:
            log.warning("%s; its run is left out", error)


def read_results(store: Store, run: Run, columns: Sequence[str] | None = None) -> pa.Table:
    """The result of each row."""
    columns = columns or SCHEMA.names
    attempts = read_columns(store, run, list(dict.fromkeys([*columns, "final"])))
    return attempts.filter(attempts["final"]).select(columns)


def read_columns(
    store: Store, run: Run, columns: Sequence[str], encoded: Collection[str] = ()
) -> pa.Table:
    """Every attempt. The `encoded` text columns come as dictionaries, which is far quicker."""
    folder = store.folder(run.run_id)
    try:
        if folder.journals():
            table = read_attempts(folder)
        else:
            metadata = read_footer(folder)
            stored = set(metadata.schema.to_arrow_schema().names)
            with pq.ParquetFile(
                folder.parquet,
                metadata=metadata,
                read_dictionary=[name for name in encoded if name in stored],
                page_checksum_verification=True,
            ) as file:
                table = file.read([name for name in columns if name in stored], use_threads=False)
    except _READ_ERRORS as error:
        raise _damaged(folder) from error
    present = set(table.column_names)
    arrays = {}
    for name in columns:
        # A file lacks the columns that were added after it, and an import those it has no use for.
        array = table[name] if name in present else pa.nulls(len(table), SCHEMA.field(name).type)
        arrays[name] = array.dictionary_encode() if name in encoded else array
    return pa.table(arrays)


def read_footer(folder: RunFolder) -> pq.FileMetaData:
    try:
        metadata = pq.read_metadata(folder.parquet)
        version = int((metadata.metadata or {}).get(VERSION_KEY, b""))
    except _READ_ERRORS as error:
        raise _damaged(folder) from error
    if version > FORMAT_VERSION:
        raise DamagedRun(f"{folder.parquet}: format version {version} needs a newer npu-farm")
    return metadata


def _damaged(folder: RunFolder) -> DamagedRun:
    return DamagedRun(f"{folder.parquet} is {'damaged' if folder.parquet.exists() else 'missing'}")
