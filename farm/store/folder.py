"""The files of one run."""

import fcntl
from dataclasses import dataclass
from pathlib import Path

from farm.store.runs import FORMAT_VERSION, Run, State


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def parquet(self) -> Path:
        return self.path / "attempts.parquet"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def regressions(self) -> Path:
        return self.path / "regressions.json"

    @property
    def activity(self) -> Path:
        return self.path / "activity.json"

    @property
    def cancellation(self) -> Path:
        return self.path / "cancel"

    def journals(self) -> list[Path]:
        return sorted(self.path.glob("journal-*.arrows"))

    def has_driver(self) -> bool:
        try:
            with self.lock.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def read(self) -> Run:
        run = Run.model_validate_json(self.record.read_bytes())
        if run.format_version > FORMAT_VERSION:
            raise ValueError(f"format version {run.format_version} needs a newer npu-farm")
        if run.state is State.RUNNING and not self.has_driver():
            run = Run.model_validate_json(self.record.read_bytes())  # It may just have ended.
            if run.state is State.RUNNING:
                run.state, run.stopped_by = State.INCOMPLETE, "the driver died"
        return run
