"""What is recorded of a run as a whole."""

import secrets
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from farm.enums import StrEnum

FORMAT_VERSION = 1
DEFAULT_TRACK = "default"
RESULTS_LOST = "some of its results were lost from the store"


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
    user: str | None = None
    """Who started it, or last resumed it."""
    host: str | None = None
    """Where its driver runs."""
    provider: str = "torch"
    device: str | None = None
    seed: int = 0
    labels: dict[str, str] = {}
    """The user's labels. `commit` names the revision under test."""
    planned: int = 0
    """How many results it has when complete."""
    versions: dict[str, str] = {}
    """The versions of the driver's software."""
    builds: dict[str, dict[str, str]] = {}
    """The versions of each node's driver, CANN and torch_npu, and the hash of what it loaded."""
    busy: dict[str, float] = {}
    """The share of the sweep that each device spent on cases, the host's work included."""
    kernel_busy: dict[str, float] = {}
    """The share of the sweep for which each device ran kernels."""
    job: dict[str, Any] = {}
    """The job as it ran, flags included."""
    cases_digest: str = ""
    """The digest of the rows, by which `--resume` notices changed files."""
    plugins: dict[str, str] = {}
    """The digest of each plugin, by path. The files are among the store's blobs."""
    artifacts: str | None = None
    """The digest of the archive of the build under test, which is among the blobs too."""
    behind: datetime | None = None
    """When the track had moved past the commit under test, if it had before the run began."""
    opened_regressions: int = 0
    earlier_regressions: int = 0
    """The others that were open on its track when it ended."""

    @property
    def narrowed(self) -> bool:
        """It may hold only some of the rows of the files that it read."""
        return self.imported or bool(self.selection)

    @property
    def selection(self) -> dict[str, Any]:
        """Returns the criteria by which its job chose rows."""
        return {k: v for k, v in self.job.get("select", {}).items() if v not in (None, [])}

    def may_be_on(self, track: str) -> bool:
        return self.track == track

    def holding(self, results: int) -> "Run":
        """Returns the run as it is with this count of stored results. It is complete with all."""
        if self.state is not State.COMPLETE or results >= self.planned:
            return self
        return self.model_copy(update={"state": State.INCOMPLETE, "stopped_by": RESULTS_LOST})


class UnreadableRun(Run):
    """Stands for a run whose record cannot be read. `stopped_by` says why.

    Its track is empty if its attempts do not tell it either.
    """

    state: State = State.INCOMPLETE

    def may_be_on(self, track: str) -> bool:
        return self.track in (track, "")


def new_run_id(started_at: datetime) -> str:
    return f"{started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
