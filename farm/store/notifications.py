"""What each target of notifications has been told of a track, and what waits to be sent to it.

notifications/<key>.json    one for each target and track. The key is a hash, and no URL is kept.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import AwareDatetime, BaseModel, ValidationError

from farm.errors import Incomplete
from farm.files import atomic
from farm.store.layout import Store

log = logging.getLogger(__name__)

_LOCK_S = 120


class AnnouncedChange(BaseModel):
    subject: tuple[str | None, ...]
    started_at: AwareDatetime
    case_name: str
    owners: tuple[str, ...]


class ChatMessage(BaseModel):
    group: str
    event: str
    """`opened`, `grew` or `closed`."""
    title: str
    body: str


class Ledger(BaseModel):
    seen_until: AwareDatetime | None = None
    """The start of the latest run that has been searched for this target."""
    announced: dict[str, list[AnnouncedChange]] = {}
    """The groups that were announced, and have not closed."""
    unsent: list[ChatMessage] = []


class LedgerFile:
    def __init__(self, store: Store, key: str) -> None:
        self._path: Path = store.root / "notifications" / f"{key}.json"

    def read(self) -> Ledger:
        try:
            return Ledger.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return Ledger()
        except ValidationError:
            log.warning("%s is damaged, so the open groups are announced again", self._path)
            return Ledger()

    def write(self, ledger: Ledger) -> None:
        atomic.write_text(self._path, ledger.model_dump_json())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two sweeps that end together must not both send one message."""
        self._path.parent.mkdir(exist_ok=True)
        try:
            with FileLock(self._path.with_suffix(".lock"), timeout=_LOCK_S, mode=0o666):
                yield
        except Timeout:
            raise Incomplete("another process is still sending to it") from None
