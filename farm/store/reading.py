"""One run's rows as Arrow, whether it has ended or is still being written."""

import json
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from farm.errors import FarmError, Incomplete
from farm.registry import unknown
from farm.store.folder import RunFolder
from farm.store.journal import READ_ERRORS, read_attempts
from farm.store.layout import Store
from farm.store.runs import FORMAT_VERSION, Run
from farm.store.schema import SCHEMA, VERSION_KEY, Record

log = logging.getLogger(__name__)

T = TypeVar("T")

_STORED = frozenset(SCHEMA.names)


class DamagedRun(Incomplete):
    """The message names the file."""


def runs_of(store: Store, track: str) -> list[Run]:
    """Oldest first. An empty store, or a track that it lacks, is refused."""
    if runs := store.runs(track):
        return runs
    raise DamagedRun(store.find("latest", track).stopped_by)


def read_each(runs: Iterable[Run], read: Callable[[Run], T]) -> Iterator[tuple[Run, T]]:
    """A damaged run is named and left out, so that the others still answer."""
    for run in runs:
        try:
            yield run, read(run)
        except DamagedRun as error:
            log.warning("%s; its run is left out", error)


def read_results(store: Store, run: Run, columns: Sequence[str] | None = None) -> pa.Table:
    """The result of each row."""
    columns = list(dict.fromkeys(columns or SCHEMA.names))
    attempts = read_columns(store, run, list(dict.fromkeys([*columns, "final"])))
    return attempts.filter(attempts["final"]).select(columns)


def check_known(
    store: Store,
    runs: Sequence[Run],
    column: str,
    typed: str,
    matches: Callable[[str, str], bool],
    noun: str,
) -> None:
    """Refuses a filter that matches no result of the runs, because its empty answer looks good."""
    known: set[str] = set()
    for _, table in read_each(runs[::-1], lambda run: read_columns(store, run, [column])):
        values = table[column]
        values = pc.list_flatten(values) if pa.types.is_list(values.type) else values
        known.update(values.unique().drop_null().to_pylist())
        if any(matches(value, typed) for value in known):
            return
    if not known:
        raise FarmError(f"unknown {noun} {typed!r}; no result of the track names one")
    raise unknown(noun, typed, sorted(known))


def read_regressions(store: Store, run: Run) -> list[Record]:
    """Returns the regressions that a sweep opened, as they were when it ended."""
    path = store.folder(run.run_id).regressions
    try:
        return list(json.loads(path.read_bytes())) if run.opened_regressions else []
    except READ_ERRORS:
        log.warning("%s cannot be read; `farm regressions --all` lists what it held", path)
        return []


def empty_table(columns: Sequence[str]) -> pa.Table:
    types = (SCHEMA.field(name).type if name in SCHEMA.names else pa.float64() for name in columns)
    return pa.schema(zip(columns, types, strict=True)).empty_table()


def read_columns(
    store: Store, run: Run, columns: Sequence[str], encoded: Collection[str] = ()
) -> pa.Table:
    """Returns every attempt. The `encoded` text columns come as dictionaries."""
    return derived(lambda stored: _read_columns(store, run, stored, encoded), columns)


def derived(read: Callable[[list[str]], pa.Table], columns: Sequence[str]) -> pa.Table:
    """`read` gives stored columns. A name that is none of those is looked up in `measures`."""
    extra = [name for name in columns if name not in _STORED]
    stored = [name for name in columns if name in _STORED]
    stored += ["measures"] * bool(extra) + ["disturbed"] * ("speedup" in columns)
    table = read(list(dict.fromkeys(stored)))
    for name in extra:
        table = table.append_column(name, pc.map_lookup(table["measures"], name, "first"))
    if "speedup" in columns:  # The first release stored the speedups of disturbed timings too.
        speedups = pc.if_else(table["disturbed"].fill_null(False), None, table["speedup"])
        table = table.set_column(table.column_names.index("speedup"), "speedup", speedups)
    return table.select(list(dict.fromkeys(columns)))


def read_stored(folder: RunFolder) -> pa.Table:
    """Returns the whole Parquet file of a run that has ended, with the columns that it lacks."""
    footer = read_footer(folder)
    with pq.ParquetFile(folder.parquet, metadata=footer, page_checksum_verification=True) as file:
        table = file.read(use_threads=False)
    table = pa.concat_tables([pa.Table.from_batches([], SCHEMA), table], promote_options="default")
    return table.select(SCHEMA.names)


def with_commit(table: pa.Table, run: Run) -> pa.Table:
    """Adds the column that the views take from the run's labels."""
    commit = pa.scalar(run.labels.get("commit"), pa.string())
    return table.append_column("commit", pa.repeat(commit, len(table)))


def _read_columns(
    store: Store, run: Run, columns: Sequence[str], encoded: Collection[str]
) -> pa.Table:
    folder = store.folder(run.run_id)
    try:
        if folder.journals():
            table = read_attempts(folder)
            rows, uniform = len(table), {}
        else:
            footer = read_footer(folder)
            rows, uniform = footer.num_rows, _uniform(footer, columns, encoded)
            varied = [name for name in columns if name not in uniform]
            with pq.ParquetFile(
                folder.parquet,
                metadata=footer,
                read_dictionary=[name for name in varied if name in encoded],
                pre_buffer=False,
                page_checksum_verification=True,
            ) as file:
                table = file.read(varied, use_threads=False)
    except READ_ERRORS as error:
        raise _damaged(folder) from error
    arrays = {}
    for name in columns:
        if name in uniform:
            arrays[name] = _repeated(name, uniform[name], rows, name in encoded)
        else:
            arrays[name] = table[name].dictionary_encode() if name in encoded else table[name]
    return pa.table(arrays)


def _uniform(
    footer: pq.FileMetaData, columns: Sequence[str], texts: Collection[str]
) -> dict[str, str | None]:
    """The columns that need no reading, as the footer shows that they hold one text or nothing.

    A file also lacks the columns that were added after it, and an import those it has no use for.
    """
    places = {footer.schema.column(i).path.partition(".")[0]: i for i in range(footer.num_columns)}
    groups = [footer.row_group(index) for index in range(footer.num_row_groups)]
    uniform: dict[str, str | None] = {name: None for name in columns if name not in places}
    for name in set(columns) - set(uniform) if groups else ():
        parts = [group.column(places[name]).statistics for group in groups]
        if any(part is None for part in parts) or pa.types.is_nested(SCHEMA.field(name).type):
            continue
        if not any(part.num_values for part in parts):
            uniform[name] = None
        elif name in texts and all(part.has_min_max and not part.null_count for part in parts):
            first, *others = {end for part in parts for end in (part.min, part.max)}
            if not others:
                uniform[name] = first
    return uniform


@lru_cache(maxsize=64)
def _repeated(name: str, text: str | None, rows: int, encoded: bool) -> pa.Array:
    """Night after night the same, so one array serves many runs."""
    if not encoded:
        return pa.nulls(rows, SCHEMA.field(name).type)
    codes = pa.repeat(pa.scalar(None if text is None else 0, pa.int32()), rows)
    return pa.DictionaryArray.from_arrays(codes, pa.array([text] * (text is not None), pa.string()))


def read_footer(folder: RunFolder) -> pq.FileMetaData:
    try:
        metadata = pq.read_metadata(folder.parquet)
        version = int((metadata.metadata or {}).get(VERSION_KEY, b""))
    except READ_ERRORS as error:
        raise _damaged(folder) from error
    if version > FORMAT_VERSION:
        raise DamagedRun(f"{folder.parquet}: format version {version} needs a newer npu-farm")
    return metadata


def _damaged(folder: RunFolder) -> DamagedRun:
    return DamagedRun(f"{folder.parquet} is {'damaged' if folder.parquet.exists() else 'missing'}")
