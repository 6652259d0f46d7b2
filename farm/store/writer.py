"""Writing one run. Each run has its own folder, so sweeps can share a store."""

import fcntl
import logging
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic_core import to_json

from farm.cases.model import CaseFile
from farm.errors import FarmError
from farm.files import atomic
from farm.files.escaping import file_name
from farm.secret_values import masked
from farm.store import control
from farm.store.journal import READ_ERRORS, Journal, read_attempts
from farm.store.layout import Store
from farm.store.runs import RESULTS_LOST, Run, State
from farm.store.schema import SCHEMA, Record

log = logging.getLogger(__name__)

_ROW_GROUP = 32_768


def check_writable(store: Store) -> None:
    """Refuses a store that cannot be written, before any work is spent on it.

    It leaves nothing behind.
    """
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
        self._activity = control.Activity()
        try:
            places = (self._folder.path, *self._folder.path.parents)
            self._made = [path for path in places if not path.exists()]
            self._folder.path.mkdir(parents=True, exist_ok=True)
            self._lock = self._folder.lock.open("wb")
            self._take_lock()
            self._clear_control()
            number = 1 + max((int(path.stem[-4:]) for path in self._folder.journals()), default=0)
            self._journal_path = self._folder.path / f"journal-{number:04}.arrows"
            self._journal = Journal(self._journal_path)
            run.user, run.host = control.current_user(), socket.gethostname()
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

    def _clear_control(self) -> None:
        for path in (self._folder.activity, self._folder.cancellation):
            path.unlink(missing_ok=True)

    def cancellation(self) -> str | None:
        return control.cancellation(self._folder)

    def show_activity(self, devices: list[str], waiting_for: list[str]) -> None:
        """It is only for people to read, so it raises nothing."""
        activity = control.Activity(devices=devices, waiting_for=waiting_for)
        if activity != self._activity:
            with suppress(OSError):
                atomic.write_text(self._folder.activity, activity.model_dump_json())
                self._activity = activity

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

    def save_regressions(self, regressions: Sequence[Record]) -> None:
        self.run.opened_regressions = len(regressions)
        if regressions:
            atomic.write_text(self._folder.regressions, to_json(regressions).decode())

    def set_aside_damage(self) -> None:
        """Renames a Parquet file that cannot be read, so that its rows run again."""
        try:
            read_attempts(self._folder)
        except READ_ERRORS:
            aside = self._folder.parquet.rename(self._folder.parquet.with_suffix(".damaged"))
            log.warning("%s is damaged, so its rows run again", aside)

    def finish(
        self,
        stopped_by: str | None = None,
        at: datetime | None = None,
        review: Callable[["RunWriter"], None] | None = None,
    ) -> None:
        """Turns the journals into the Parquet file. If that fails, they stay and are read.

        The run is complete only if every planned result can be read back. `review` then sees it,
        before any reader does.
        """
        run, stopped_by = self.run, stopped_by and masked(stopped_by)
        try:
            self.flush()
            self._journal.close()
            whole = self._journal.is_whole()
            results = self._seal()
            if not whole or (not stopped_by and results < run.planned):
                stopped_by = " and ".join(filter(None, [stopped_by, RESULTS_LOST]))
            run.state = State.INCOMPLETE if stopped_by else State.COMPLETE
            run.stopped_by = stopped_by
            run.finished_at = at or datetime.now(timezone.utc)
            if review and not stopped_by:
                review(self)
            self.save_run()
            with suppress(OSError):
                self._clear_control()
        finally:
            self._lock.close()

    @property
    def has_ended(self) -> bool:
        return self._lock.closed

    def put_back(self, run: Run) -> None:
        """Leaves a run that was taken up, and has no new attempt, as `run` says that it was."""
        try:
            self._journal.close()
            self._journal_path.unlink()
            self._clear_control()
            self.run = run
            self.save_run()
        finally:
            self._lock.close()

    def discard(self) -> None:
        """Removes a new run that has no attempts, and the folders that were made for it."""
        self._clear_control()
        self._journal.close()
        for path in (*self._folder.journals(), self._folder.record, self._folder.lock):
            path.unlink(missing_ok=True)
        self._lock.close()
        with suppress(OSError):  # Another run may be using the store by now.
            for path in self._made:
                path.rmdir()

    def _seal(self) -> int:
        """Returns the count of results."""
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
        return int(pc.sum(attempts["final"], min_count=0).as_py())
