"""The DuckDB views `results`, `attempts` and `runs`, and users' queries over them.

Arrow reads the files and DuckDB scans what Arrow hands it, so DuckDB needs no access to any file.
"""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from farm.errors import FarmError
from farm.store.layout import Store
from farm.store.packs import Pack, packs_of
from farm.store.reading import read_columns, read_each, read_footer, with_commit
from farm.store.runs import Run
from farm.store.schema import SCHEMA

_SEALED_OFF = {
    "TimeZone": "UTC",
    "temp_directory": "",
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "python_enable_replacements": "false",
    "enable_external_access": "false",
    "lock_configuration": "true",
}
"""The order matters: each of the last two forbids changing some that come before it."""

_READING = ("SELECT", "EXPLAIN", "MULTI")
"""The kinds of statement that only read. PIVOT counts as several statements."""

_OF_A_SCAN = (duckdb.InvalidInputException, duckdb.IOException, pa.ArrowException, OSError)

_TEXT, _TIME = pa.string(), SCHEMA.field("started_at").type
_TEXTS = pa.map_(_TEXT, _TEXT)
_ATTEMPTS = SCHEMA.append(pa.field("commit", _TEXT))
_RUNS = pa.schema(
    {
        "run_id": _TEXT,
        "track": _TEXT,
        "started_at": _TIME,
        "finished_at": _TIME,
        "state": _TEXT,
        "stopped_by": _TEXT,
        "imported": pa.bool_(),
        "experiment": pa.bool_(),
        "command": _TEXT,
        "provider": _TEXT,
        "device": _TEXT,
        "seed": pa.int64(),
        "planned": pa.int64(),
        "commit": _TEXT,
        "labels": _TEXTS,
        "versions": _TEXTS,
        "builds": pa.map_(_TEXT, _TEXTS),
        "plugins": _TEXTS,
        "busy": pa.map_(_TEXT, pa.float64()),
        "kernel_busy": pa.map_(_TEXT, pa.float64()),
        "job": _TEXT,  # JSON.
        "format_version": pa.int64(),
    }
)


Parameters = Sequence[object] | Mapping[str, object]
"""The values of a query's `?`, or of its `$name`."""


@dataclass(frozen=True)
class LazyView:
    """A further view, whose rows are worked out only when a query scans it."""

    name: str
    schema: pa.Schema
    rows: Callable[[], pa.Table]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = (batch for rows in [self.rows] for batch in rows().to_batches())
        reader = pa.RecordBatchReader.from_batches(self.schema, batches)
        return reader.__arrow_c_stream__(requested_schema)


def query_table(
    store: Store, sql: str, parameters: Parameters | None = None, more: Sequence[LazyView] = ()
) -> pa.Table:
    """Returns the answer to one statement that only reads."""
    runs = store.runs()
    try:
        return _answer(connect(store, runs), sql, parameters, more)
    except FarmError as error:
        if not isinstance(error.__cause__, _OF_A_SCAN):
            raise
        # Damage inside a file shows only once it is scanned, and the error does not name the file.
        whole = read_each(runs, lambda run: len(read_columns(store, run, SCHEMA.names)))
        return _answer(
            connect(store, [run for run, _ in whole], packed=False), sql, parameters, more
        )


def connect(
    store: Store, runs: Sequence[Run] | None = None, *, packed: bool = True
) -> duckdb.DuckDBPyConnection:
    """Creates the views over `runs`, or over all runs. Only those runs' files are opened."""
    runs = store.runs() if runs is None else runs
    packs = packs_of(store, runs) if packed else {}
    whole = {pack for pack, count in Counter(packs.values()).items() if count == len(pack.rows)}

    def source_of(run: Run) -> str | Pack | pa.Table:
        return pack if (pack := packs.get(run.run_id)) in whole else _source(store, run)

    sources = list(read_each(runs, source_of))
    # A run's file lacks the column `commit`. Arrow fills it in from what is declared of the file.
    files: dict[str, str | None] = {}
    live = []
    for run, source in sources:
        if isinstance(source, Pack):
            files[str(source.path)] = None
        elif isinstance(source, str):
            files[source] = run.labels.get("commit")
        else:
            live.append(with_commit(source, run))
    checked = ds.ParquetFileFormat(page_checksum_verification=True)
    commits = [ds.scalar(True) if c is None else ds.field("commit") == c for c in files.values()]
    parts = [
        ds.FileSystemDataset.from_paths(
            list(files), _ATTEMPTS, checked, LocalFileSystem(), commits
        ),
        ds.dataset([_ATTEMPTS.empty_table(), *live], _ATTEMPTS),
    ]

    db = duckdb.connect()
    for name, value in _SEALED_OFF.items():
        db.execute(f"SET {name} = '{value}'")
    db.register("attempts", ds.dataset(parts))
    db.register("runs", pa.Table.from_pylist([_run_row(run) for run, _ in sources], _RUNS))
    db.execute("CREATE VIEW results AS SELECT * EXCLUDE (stands, final) FROM attempts WHERE final")
    return db


def _answer(
    db: duckdb.DuckDBPyConnection, sql: str, parameters: Parameters | None, more: Sequence[LazyView]
) -> pa.Table:
    with db:
        for view in more:
            db.register(view.name, view)
        try:
            statements = db.extract_statements(sql)
            if len(statements) != 1 or statements[0].type.name not in _READING:
                raise FarmError("give one statement that only reads, such as SELECT or DESCRIBE")
            table = db.sql(sql, params=parameters).to_arrow_table()
            return table.rename_columns(_told_apart(table.column_names))
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise FarmError(str(error).strip()) from error


def _told_apart(names: list[str]) -> list[str]:
    """A join can give two columns one name, and a record would keep only the second."""
    repeats = [names[:place].count(name) for place, name in enumerate(names)]
    return [f"{name}:{n}" if n else name for name, n in zip(names, repeats, strict=True)]


def _source(store: Store, run: Run) -> str | pa.Table:
    """Returns the path of a run's Parquet file, or the attempts of one that has yet to be
    sealed.
    """
    folder = store.folder(run.run_id)
    if folder.journals():
        return read_columns(store, run, SCHEMA.names)
    read_footer(folder)
    return str(folder.parquet.absolute())


def _run_row(run: Run) -> dict[str, object]:
    job = json.dumps(run.job, default=str) if run.job else None
    return run.model_dump() | {"commit": run.labels.get("commit"), "job": job}
