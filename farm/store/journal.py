"""A run's attempts while it lasts.

A journal holds Arrow messages: the schema, and then batches of attempts. Each has a header with a
mark, its length and a checksum. A crash or damage therefore costs only the batches that it hits.
"""

import mmap
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from farm.store.folder import RunFolder
from farm.store.runs import UnreadableRun
from farm.store.schema import KEY, SCHEMA, Record

READ_ERRORS = (OSError, ValueError, pa.ArrowException)

_MARK = b"\xfejournal"
_HEADER = struct.Struct("<8sQII")
"""The mark, the message's length, its checksum, and the checksum of the journal's schema."""
_SCHEMA = SCHEMA.serialize()
_SCHEMA_CHECKSUM = zlib.crc32(_SCHEMA)


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("xb", buffering=0)
        self._size = self._attempts = 0
        self._write(_SCHEMA)

    def append(self, records: Sequence[Record]) -> None:
        self._write(pa.RecordBatch.from_pylist(records, SCHEMA).serialize())
        self._attempts += len(records)

    def close(self) -> None:
        self._file.close()

    def is_whole(self) -> bool:
        """Says whether everything that was appended can be read back."""
        return self._path.exists() and sum(map(len, _batches(self._path))) == self._attempts

    def _write(self, message: pa.Buffer) -> None:
        """After a write that a full disk cut short, the next one starts where that one did."""
        header = _HEADER.pack(_MARK, len(message), zlib.crc32(message), _SCHEMA_CHECKSUM)
        self._file.seek(self._size)
        for data in (header, message):
            written = 0
            while written < len(data):
                written += self._file.write(data[written:])
        os.fsync(self._file.fileno())
        self._size += len(header) + len(message)


def read_attempts(folder: RunFolder) -> pa.Table:
    """Returns every attempt of a run, ended or not, with `final` worked out."""
    while True:
        try:
            journals = [batch for path in folder.journals() for batch in _batches(path)]
            break
        except FileNotFoundError:
            continue  # The run has just ended, and its Parquet file now holds them.
    parts = [SCHEMA.empty_table()]
    if folder.parquet.exists():
        parts.append(pq.read_table(folder.parquet, page_checksum_verification=True))
    parts += [pa.Table.from_batches([batch]) for batch in journals]
    return _settle(pa.concat_tables(parts, promote_options="default"))


def salvage_record(folder: RunFolder, problem: str) -> UnreadableRun:
    """Returns what a run's attempts, or else its folder, tell of it."""
    name = folder.path.name
    try:
        started_at = datetime.strptime(name[:15], "%Y%m%d-%H%M%S").replace(tzinfo=timezone.utc)
    except ValueError:
        started_at = datetime.now(timezone.utc)
    known: Record = {"track": "", "started_at": started_at}
    with suppress(*READ_ERRORS):
        for row in read_attempts(folder).select([*known, "provider"])[:1].to_pylist():
            known |= {column: value for column, value in row.items() if value}
    return UnreadableRun(run_id=name, stopped_by=problem, **known)


def _batches(path: Path) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if data.find(_MARK) < 0:  # The first release wrote a plain stream, which a crash cuts short.
        with suppress(*READ_ERRORS):
            for batch in pa.ipc.open_stream(pa.py_buffer(data)):
                batch.validate(full=True)
                yield batch
        return
    schemas = {_SCHEMA_CHECKSUM: SCHEMA}
    for message, schema_checksum in _sound_messages(data):
        if message.type == "schema":
            schemas[schema_checksum] = pa.ipc.read_schema(message)
        elif schema_checksum in schemas:
            yield pa.ipc.read_record_batch(message, schemas[schema_checksum])


def _sound_messages(data: mmap.mmap) -> Iterator[tuple[pa.Message, int]]:
    buffer, at = pa.py_buffer(data), 0
    while 0 <= (at := data.find(_MARK, at)) <= len(data) - _HEADER.size:
        _, length, checksum, schema_checksum = _HEADER.unpack_from(data, at)
        at += _HEADER.size
        if 0 < length <= len(data) - at and zlib.crc32(buffer.slice(at, length)) == checksum:
            yield pa.ipc.read_message(buffer.slice(at, length)), schema_checksum
            at += length


def _settle(table: pa.Table) -> pa.Table:
    """An attempt that was written twice keeps its later form.

    The last attempt of a row that counts is final.
    """
    places = table.select([*KEY, "attempt", "stands"]).append_column(
        "at", pa.array(np.arange(len(table)))
    )
    kept = _last(places, [*KEY, "attempt"])
    counting = places.take(kept)
    counting = counting.filter(counting["stands"]).sort_by("attempt")
    final = np.zeros(len(table), bool)
    final[_last(counting, list(KEY))] = True
    table = table.set_column(table.schema.get_field_index("final"), "final", pa.array(final))
    return table if len(kept) == len(table) else table.take(kept)


def _last(places: pa.Table, key: list[str]) -> np.ndarray:
    groups = places.group_by(key, use_threads=False).aggregate([("at", "last")])
    return np.sort(groups["at_last"].to_numpy())
