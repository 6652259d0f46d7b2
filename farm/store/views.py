"""The DuckDB views `results`, `attempts` and `runs`."""

import logging
from collections.abc import Sequence

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from farm.store.journal import read_attempts
from farm.store.layout import Store
from farm.store.runs import Run
from farm.store.schema import SCHEMA

log = logging.getLogger(__name__)

_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def connect(store: Store, runs: Sequence[Run] | None = None) -> duckdb.DuckDBPyConnection:
    """The views over `runs`, or over all of them. Only those runs' files are opened."""
    runs = store.runs() if runs is None else runs
    db = duckdb.connect(config=_OFFLINE)
    db.execute("SET TimeZone = 'UTC'")
    files, live = [], [SCHEMA.empty_table()]
    for run in runs:
        folder = store.folder(run.run_id)
        try:
            if folder.journals():
                live.append(read_attempts(folder))
            else:
                pq.read_metadata(folder.parquet)
                files.append(str(folder.parquet))
        except (OSError, pa.ArrowException):
            log.warning("%s is damaged; its run is left out", folder.parquet)
    db.register("_live", pa.concat_tables(live, promote_options="default"))
    sources = "FROM _live"
    if files:
        db.read_parquet(files, union_by_name=True).create_view("_sealed")
        sources += " UNION ALL BY NAME FROM _sealed"
    db.execute(f"CREATE VIEW attempts AS {sources}")
    db.execute("CREATE VIEW results AS SELECT * EXCLUDE (stands, final) FROM attempts WHERE final")
    db.register(
        "runs",
        pa.Table.from_pylist(
            [run.model_dump(include={"run_id", "track", "started_at", "state"}) for run in runs]
        ),
    )
    return db
