"""Writing one run. Each run has its own folder, so sweeps can share a store."""

import fcntl
import shutil
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path

import pyarrow.parquet as pq

from farm.cases.model import CaseFile
from farm.errors import FarmError
from farm.files import atomic
from farm.files.escaping import file_name
from farm.store.journal import Journal, read_attempts
from farm.store.layout import Store
from farm.store.runs import Run, State
from farm.store.schema import SCHEMA, Record

_ROW_GROUP = 32_768


def check_writable(store: Store) -> None:
    """For refusing a store before any work is spent on it. Leaves nothing behind."""
    runs = store.root.absolute() / "runs"
    try:
        tempfile.TemporaryFile(dir=next(p for p in (runs, *runs.parents) if p.exists())).close()
    except OSError as error:
        raise _unwritable(store, error) from error


def _unwritable(store: Store, error: OSError) -> FarmError:
    return FarmError(f"{store.root}: cannot write the store: {error.strerror}")


class RunWriter:
    """Starts a run, or takes up one that is incomplete. Its methods may raise OSError."""

    def __init__(self, store: Store, run: Run) -> None:
        self.run = run
        self._store = store
        self._folder = store.folder(run.run_id)
        self._pending: list[Record] = []
        try:
            self._folder.path.mkdir(parents=True, exist_ok=True)
            self._lock = self._folder.lock.open("wb")
            self._take_lock()
            number = 1 + max((int(path.stem[-4:]) for path in self._folder.journals()), default=0)
            self._journal = Journal(self._folder.path / f"journal-{number:04}.arrows")
            run.state, run.stopped_by, run.finished_at = State.RUNNING, None, None
            self.save_run()
        except OSError as error:
            raise _unwritable(store, error) from error

    def _take_lock(self) -> None:
        for _ in range(20):  # A reader holds it for an instant, to see whether a driver does.
            try:
                return fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.01)
        raise FarmError(f"run {self.run.run_id} is still running")

    def add(self, record: Record) -> None:
        """Writing the same attempt of a row again replaces it."""
        self._pending.append(record)
        if len(self._pending) >= 5000:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            self._journal.append(self._pending)
            self._pending.clear()

    def save_run(self) -> None:
        atomic.write_text(self._folder.record, self.run.model_dump_json(indent=1))

    def save_artifact(self, group: str, name: str, data: bytes) -> str:
        """Returns its path below the run's folder, which it cannot leave whatever it is called."""
        relative = Path("artifacts", file_name(group), file_name(name))
        path = self._folder.path / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return str(relative)

    def artifact_bytes(self) -> int:
        return sum(file.stat().st_size for file in self._folder.path.glob("artifacts/*/*"))

    def save_blob(self, file: CaseFile) -> None:
        path = self._store.blob(file.digest)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with atomic.replacing(path) as draft:
                shutil.copyfile(file.path, draft)

    def finish(self, stopped_by: str | None = None, at: datetime | None = None) -> None:
        """Turns the journals into the Parquet file. If that fails, they stay and are read."""
        try:
            self.flush()
            self._journal.close()
            attempts = read_attempts(self._folder).replace_schema_metadata(SCHEMA.metadata)
            with atomic.replacing(self._folder.parquet) as draft:
                pq.write_table(
                    attempts,
                    draft,
                    compression="zstd",
                    row_group_size=_ROW_GROUP,
                    write_page_checksum=True,
                )
            for journal in self._folder.journals():
                journal.unlink()
            self.run.state = State.INCOMPLETE if stopped_by else State.COMPLETE
            self.run.stopped_by = stopped_by
            self.run.finished_at = at or datetime.now(timezone.utc)
            self.save_run()
        finally:
            self._lock.close()
