"""What is recorded of a run as a whole."""

import secrets
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from farm.enums import StrEnum

FORMAT_VERSION = 1
DEFAULT_TRACK = "default"


class State(StrEnum):
    RUNNING = "running"
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    """Some rows have no result. `--resume` runs them."""


class Run(BaseModel):
    format_version: int = FORMAT_VERSION
    run_id: str
    track: str = DEFAULT_TRACK
    started_at: datetime
    finished_at: datetime | None = None
    state: State = State.RUNNING
    stopped_by: str | None = None
    """Why it is incomplete."""
    imported: bool = False
    experiment: bool = False
    """It is in no track's history, so it moves no baseline, alert or metric."""
    command: str = ""
    provider: str = "torch"
    device: str | None = None
    seed: int = 0
    labels: dict[str, str] = {}
    """The user's. `commit` names the revision under test."""
    planned: int = 0
    """How many results it has when complete."""
    versions: dict[str, str] = {}
    """Of the driver's software."""
    builds: dict[str, dict[str, str]] = {}
    """By node: the versions of its driver, CANN and torch_npu, and the hash of what it loaded."""
    busy: dict[str, float] = {}
    """By device: the share of the sweep that it spent on cases."""
    job: dict[str, Any] = {}
    """The job as it ran, flags included."""
    cases_digest: str = ""
    """Of the rows, so that `--resume` notices changed files."""
    plugins: dict[str, str] = {}
    """The digest of each plugin, by path. The files are among the store's blobs."""

    @property
    def narrowed(self) -> bool:
        """It may hold only some of the rows of the files that it read."""
        return self.imported or any(
            v not in (None, []) for v in self.job.get("select", {}).values()
        )


def histories(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Groups runs, which are oldest first, by their track. Experiments are left out."""
    tracks: dict[str, list[Run]] = {}
    for run in runs:
        if not run.experiment:
            tracks.setdefault(run.track, []).append(run)
    return tracks


def new_run_id(started_at: datetime) -> str:
    return f"{started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
