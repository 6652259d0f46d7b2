"""What A/B comparisons and bisections have found. Their rounds are stored as runs.

experiments/<id>.json              a comparison or a bisection
            <key>.progress.jsonl   the rounds of a bisection that has not finished
"""

import json
import logging
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ValidationError

from farm.enums import StrEnum
from farm.errors import FarmError
from farm.files import atomic
from farm.store.layout import Store

log = logging.getLogger(__name__)

E = TypeVar("E", bound="ExperimentRecord")


class PairVerdict(StrEnum):
    """How B compares with A. For many cases together, the first of these that occurs counts."""

    WORSE = "worse"
    INCONCLUSIVE = "inconclusive"
    BETTER = "better"
    SAME = "same"

    @classmethod
    def of_all(cls, cases: Iterable["CaseComparison"], *, doubtful: bool) -> "PairVerdict":
        verdicts = {each.verdict for each in cases} | {cls.INCONCLUSIVE if doubtful else cls.SAME}
        return next(each for each in cls if each in verdicts)


class CaseChange(BaseModel):
    """One row, in one respect, on two builds."""

    case_name: str
    kind: str
    op: str
    case_id: str
    row_id: str | None = None
    target_soc: str
    before: float | str | None = None
    after: float | str | None = None
    unit: str | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    change: str = ""
    """The figures in words."""
    rounds: int = 0
    note: str | None = None


class CaseComparison(CaseChange):
    verdict: PairVerdict


class Culprit(CaseChange):
    commit: str | None = None
    candidates: list[str] = []
    """The commits that may be the first bad one, oldest first."""
    author: str | None = None
    subject: str | None = None


class ExperimentRecord(BaseModel):
    prefix: ClassVar[str]

    id: str
    track: str
    started_at: datetime
    runs: dict[str, str] = {}
    """The id of the run that holds the rounds of each build."""
    notes: list[str] = []


class AbRecord(ExperimentRecord):
    prefix = "ab"

    verdict: PairVerdict
    a: str
    b: str
    threshold: float | None = None
    """A share, as 0.05."""
    not_run: int = 0
    """The count of rows that ran on neither build."""
    cases: list[CaseComparison]


class BisectionRecord(ExperimentRecord):
    prefix = "bisect"

    good: str
    bad: str
    group: str | None = None
    stopped_by: str | None = None
    builds: int = 0
    """The count of commits that were needed, with those that did not build."""
    unbuildable: list[str] = []
    undecided: list[CaseComparison] = []
    """The rows of which it is unknown whether the two ends differ."""
    doubts: list[str] = []
    """Why the comparison of the two ends may have shown nothing."""
    culprits: list[Culprit] = []

    @property
    def verdict(self) -> PairVerdict:
        """How the bad end compares with the good one. A search that has stopped has no answer."""
        if self.culprits and not self.stopped_by:
            return PairVerdict.WORSE
        is_unknown = self.stopped_by or self.undecided or self.doubts
        return PairVerdict.INCONCLUSIVE if is_unknown else PairVerdict.SAME


class DamagedRecord(FarmError):
    """The file of a comparison or of a bisection cannot be read."""


def save(store: Store, record: ExperimentRecord) -> None:
    store.experiments.mkdir(parents=True, exist_ok=True)
    atomic.write_text(store.experiments / f"{record.id}.json", record.model_dump_json())


def stamps(store: Store, kind: type[ExperimentRecord]) -> dict[str, Hashable]:
    """Returns the id of each record of one kind, with a value that changes when its file does."""
    found: dict[str, Hashable] = {}
    for path in store.experiments.glob(f"{kind.prefix}-*.json"):
        with suppress(FileNotFoundError):
            stat = path.stat()
            found[path.stem] = stat.st_size, stat.st_ctime_ns
    return found


def read_one(store: Store, kind: type[E], record_id: str) -> E:
    """`record_id` is one that `stamps` gave. Raises DamagedRecord."""
    path = store.experiments / f"{record_id}.json"
    try:
        return kind.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise DamagedRecord(f"{path} is damaged") from error


def read(store: Store, kind: type[E]) -> list[E]:
    """Returns the records of one kind, oldest first. A damaged one is named and left out."""
    records = []
    for record_id in stamps(store, kind):
        try:
            records.append(read_one(store, kind, record_id))
        except DamagedRecord as error:
            log.warning("%s and is left out", error)
    return sorted(records, key=lambda record: record.started_at)


class ProgressFile:
    """Entries that are only ever added. One that a crash has cut short is left out."""

    def __init__(self, store: Store, key: str) -> None:
        self._path: Path = store.experiments / f"{key}.progress.jsonl"

    def read(self) -> list[Any]:
        entries = []
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def add(self, entries: Iterable[object]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{json.dumps(entry)}" for entry in entries))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
