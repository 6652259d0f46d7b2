"""A run's attempts while it lasts: Arrow streams, whole up to their last batch after any crash."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from farm.store.layout import RunFolder
from farm.store.schema import KEY, SCHEMA, Record


class Journal:
    def __init__(self, path: Path) -> None:
        self._file = path.open("xb", buffering=0)
        self._size = 0
        self._write(SCHEMA.serialize())

    def append(self, records: Sequence[Record]) -> None:
        self._write(pa.RecordBatch.from_pylist(records, SCHEMA).serialize())

    def close(self) -> None:
        self._file.close()

    def _write(self, data: pa.Buffer) -> None:
        """After a write that a full disk cut short, the next one starts where that one did."""
        self._file.seek(self._size)
        written = 0
        while written < len(data):
            written += self._file.write(data[written:])
        os.fsync(self._file.fileno())
        self._size += written


def read_attempts(folder: RunFolder) -> pa.Table:
    """Every attempt of a run, ended or not, with `final` worked out."""
    while True:
        try:
            journals = [batch for path in folder.journals() for batch in _batches(path)]
            break
        except FileNotFoundError:
            continue  # The run has just ended, and its Parquet file now holds them.
    parts = [pq.read_table(folder.parquet)] if folder.parquet.exists() else []
    parts += [SCHEMA.empty_table(), *(pa.Table.from_batches([batch]) for batch in journals)]
    return _settle(pa.concat_tables(parts, promote_options="default"))


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    # A crash or a full disk cuts the stream short; the batches before the cut are whole.
    with pa.memory_map(str(path)) as file, suppress(OSError, pa.ArrowInvalid):
        yield from pa.ipc.open_stream(file)


def _settle(table: pa.Table) -> pa.Table:
    """An attempt written twice keeps its later form. A row's last standing attempt is final."""
    places = table.select([*KEY, "attempt", "stands"]).append_column(
        "at", pa.array(np.arange(len(table)))
    )
    kept = _last(places, [*KEY, "attempt"])
    standing = places.take(kept)
    standing = standing.filter(standing["stands"]).sort_by("attempt")
    final = np.zeros(len(table), bool)
    final[_last(standing, list(KEY))] = True
    table = table.set_column(table.schema.get_field_index("final"), "final", pa.array(final))
    return table if len(kept) == len(table) else table.take(kept)


def _last(places: pa.Table, key: list[str]) -> np.ndarray:
    groups = places.group_by(key, use_threads=False).aggregate([("at", "last")])
    return np.sort(groups["at_last"].to_numpy())
