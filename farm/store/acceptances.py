"""Regressions that someone has accepted: `accepted.jsonl`, which only ever grows."""

import logging
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, ValidationError

from farm.store.layout import Store

log = logging.getLogger(__name__)


class Acceptance(BaseModel):
    track: str
    kind: str
    unit: str | None
    case_id: str
    soc: str
    target_soc: str
    provider: str
    since: AwareDatetime
    until: AwareDatetime
    """It covers a change that started between the two. More runs can move a change's start."""
    level: float | None
    """The value that was seen, or the error of a failure. A clearly worse one is not covered."""
    status: str | None = None
    """The status that was seen. Accepting a case that did not run does not cover its failure."""
    note: str
    accepted_at: datetime
    accepted_by: str | None = None


def path(store: Store) -> Path:
    return store.root / "accepted.jsonl"


def read(store: Store) -> list[Acceptance]:
    acceptances = []
    lines = path(store).read_bytes().splitlines() if path(store).exists() else []
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                acceptances.append(Acceptance.model_validate_json(line))
        except ValidationError:
            log.warning("%s:%d is damaged and is left out", path(store), number)
    return acceptances


def add(store: Store, acceptances: Iterable[Acceptance]) -> None:
    # The leading line break keeps these apart from a line that a crash cut short.
    text = "".join(f"\n{acceptance.model_dump_json()}" for acceptance in acceptances)
    with path(store).open("ab", buffering=0) as file:
        file.write(text.encode())
