"""What an executor writes down as it goes, so that its death loses nothing and blames no other.

Ray drops finished results when an actor dies in the middle of a call. A write to a file on the
node does not get lost that way, and the holder can read it while the executor hangs.
"""

import pickle
import struct
from dataclasses import dataclass
from pathlib import Path

from farm.outcome import Outcome

_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class ExecutorFolder:
    """One executor's folder, inside its holder's."""

    path: Path

    @property
    def pid(self) -> Path:
        return self.path / "pid"

    @property
    def log(self) -> Path:
        """Holds what the current case has printed, and its stack if it crashes or hangs."""
        return self.path / "log"

    @property
    def card_lock(self) -> Path:
        """All the executors of a holder share it."""
        return self.path.with_name("card.lock")

    def progress_log(self, batch: int) -> Path:
        return self.path / f"batch-{batch}"


def started(at: float) -> bytes:
    """Returns the marker that goes before a case. The case's timeout counts from the latest.

    `at` is a time of the monotonic clock. It is infinite while the case waits for its turn.
    """
    return _frame(at)


def finished(row_id: str, outcome: Outcome) -> bytes:
    return _frame((row_id, outcome))


class ProgressReader:
    """Takes a batch's progress log in pieces that may end anywhere."""

    def __init__(self) -> None:
        self.offset = 0
        """How much of the log has been taken."""
        self.started_at: float | None = None
        """When the case in flight started, by the node's monotonic clock."""

    def take(self, data: bytes) -> list[tuple[str, Outcome]]:
        """Returns each outcome with its row's id.

        `data` starts at `offset`. A frame that is cut short is left for the next call.
        """
        outcomes, view, position = [], memoryview(data), 0
        while position + _LENGTH.size <= len(data):
            start = position + _LENGTH.size
            end = start + _LENGTH.unpack_from(data, position)[0]
            if end > len(data):
                break
            entry, position = pickle.loads(view[start:end]), end
            self.started_at = None if isinstance(entry, tuple) else entry
            if isinstance(entry, tuple):
                outcomes.append(entry)
        self.offset += position
        return outcomes


def _frame(entry: object) -> bytes:
    data = pickle.dumps(entry, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data
