"""What an import's readers are given, and what they give."""

import unicodedata
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from farm.cases import identity


@dataclass(frozen=True)
class Given:
    """What the user says of files that do not say it themselves."""

    soc: str | None = None
    started_at: str | None = None
    commit: str | None = None
    provider: str | None = None
    date_order: str | None = None
    decimal_mark: str | None = None


@dataclass(frozen=True)
class Batch:
    """The rows of one file that ran at one time on one SoC."""

    path: Path
    soc: str
    started_at: datetime | None
    """This is None if neither the file nor the user gives a time."""
    commit: str | None
    rows: pa.Table
    """Some of the stored columns."""


def named_case_id(op: str, name: str) -> str:
    """Returns the id of a row that does not say what it computes."""
    return identity.case_id(
        "imported", *(unicodedata.normalize("NFKC", text) for text in (op, name))
    )
