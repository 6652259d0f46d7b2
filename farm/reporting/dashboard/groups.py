"""Regressions as the pages list and count them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from farm.analysis.changes import Change, ChangeKind, ChangeState
from farm.analysis.regressions import series_of
from farm.reporting.dashboard.past import Past, Row, series_in
from farm.reporting.dashboard.rendering import packed_rows
from farm.reporting.wording import counted, moment, place
from farm.store.experiments import BisectionRecord, Culprit
from farm.store.layout import Store
from farm.store.reading import read_regressions
from farm.store.runs import Run
from farm.store.schema import Record

_SPARK_POINTS = 24


class Shown(NamedTuple):
    change: Change
    row: Row
    run_id: str
    spark: list[float]
    """Its recent values, scaled to lie between 0 and 1."""


@dataclass(frozen=True)
class Group:
    """Regressions with one likely cause."""

    name: str
    changes: list[Change]
    """The largest comes first."""
    past: Past

    @property
    def started_at(self) -> datetime:
        return min(change.started_at for change in self.changes)

    @property
    def run_ids(self) -> list[str]:
        return sorted({self.past.run_showing(change) for change in self.changes})

    @property
    def open(self) -> list[Change]:
        return [change for change in self.changes if change.is_open]

    @property
    def suspects(self) -> list[str]:
        """They are those of the regressions whose commit is not known."""
        unknown = (change for change in self.changes if not change.first_bad_commit)
        suspects = Counter(suspect for change in unknown for suspect in change.suspects)
        return [suspect for suspect, _ in suspects.most_common(3)]

    @property
    def first_bad(self) -> list[tuple[BisectionRecord, Culprit]]:
        """There is one for each commit. That of the largest regression comes first."""
        found: dict[str | None, tuple[BisectionRecord, Culprit]] = {}
        for change in self.changes:
            for record, culprit in self.past.bisected.first_bad(change):
                found.setdefault(culprit.commit, (record, culprit))
        return list(found.values())

    @property
    def bisections(self) -> list[BisectionRecord]:
        """Those that named no commit are among them. The newest comes first."""
        bisected = self.past.bisected
        ids = {record.id for change in self.changes for record, _ in bisected.findings(change)}
        return [r for r in reversed(bisected.records) if r.id in ids or r.group == self.name]

    @property
    def owners(self) -> list[str]:
        return list(dict.fromkeys(owner for change in self.changes for owner in change.owners))

    @property
    def size(self) -> str:
        """Says how many there are, in the words that every page uses."""
        cases = counted(count_cases(self.changes), "case")
        size = f"{counted(len(self.changes), 'regression')} in {cases}"
        if len(self.open) == len(self.changes):
            return size
        states = Counter(change.state for change in self.changes)
        return f"{size}: {', '.join(f'{states[s]:,} {s}' for s in ChangeState if states[s])}"

    def largest(self, count: int) -> list[Shown]:
        """Open regressions come before closed ones."""
        return [
            Shown(each, _row(each, self.past), self.past.run_showing(each), self._spark(each))
            for each in sorted(self.changes, key=lambda change: not change.is_open)[:count]
        ]

    def _spark(self, change: Change) -> list[float]:
        values = self.past.line(change).values[-_SPARK_POINTS:].tolist()
        low, high = min(values), max(values)
        return [(value - low) / (high - low) if high > low else 1 for value in values]


def is_regression(change: Change) -> bool:
    """It may have been closed since."""
    return change.state not in (ChangeState.FLAKY, ChangeState.IMPROVEMENT)


def count_cases(changes: Iterable[Change]) -> int:
    """A case counts once, on however many SoCs and in however many ways it has changed."""
    return len({change.case_id for change in changes})


def groups_of(past: Past, members: Iterable[Change]) -> list[Group]:
    """Returns the whole groups of these regressions, newest first."""
    by_name = defaultdict(list)
    for change in filter(is_regression, past.track_changes.changes):
        by_name[change.group].append(change)
    names = dict.fromkeys(change.group for change in members if is_regression(change))
    return [Group(name, sorted(by_name[name], key=_gravity), past) for name in names]


def opened_in(store: Store, past: Past, run: Run) -> list[Change]:
    """Returns the regressions that start in a run, or that showed when it ended."""
    recorded = set(_as_now(past, run, read_regressions(store, run)))
    changes = filter(is_regression, past.track_changes.changes)
    return [change for change in changes if change.run_id == run.run_id or change in recorded]


def once_in(store: Store, past: Past, group: str) -> list[Change]:
    """Returns the regressions that a sweep gave this group, wherever they are now.

    Later results can move the start of a slowdown, and with it its group.
    """
    return [
        change
        for run in past.runs
        for records in [[each for each in read_regressions(store, run) if each["group"] == group]]
        for change in _as_now(past, run, records)
    ]


def _as_now(past: Past, run: Run, records: Sequence[Record]) -> list[Change]:
    """Finds, for each record, the regression of its series that was the newest after the run."""
    found = []
    for record in records:
        of_series = filter(is_regression, past.changes.get(series_in(record), ()))
        same = [change for change in of_series if change.unit == record["unit"]]
        earlier = [change for change in same if change.started_at <= run.started_at]
        found += [c for c in earlier[:1] if not c.closed_at or c.closed_at > run.started_at]
    return found


def pack(past: Past, changes: Iterable[Change]) -> dict[str, str]:
    rows = [
        series_of(change)._asdict()
        | _row(change, past)._asdict()
        | {name: getattr(change, name) for name in ("case_name", "op", "kind", "state", "group")}
        | {name: getattr(change, name) for name in ("before", "after", "unit", "note")}
        | {"commit": change.first_bad_commit, "owners": " ".join(change.owners)}
        | {"run_id": past.run_showing(change), "since": moment(change.started_at)}
        | {"place": place(change), "size": _size(change)}
        for change in sorted(changes, key=_gravity)
    ]
    return {"changes": packed_rows(rows)}


def _row(change: Change, past: Past) -> Row:
    return past.rows.get(series_of(change), Row())


def _size(change: Change) -> float:
    """Returns how many times as bad the value has become. A failure has no finite size."""
    if change.measure is None:
        return math.inf
    low, high = sorted(map(float, (change.before, change.after)))
    return high / low if low else math.inf


def _gravity(change: Change) -> tuple[int, float]:
    """Sorts new failures first, then errors, then slowdowns, and of each the largest."""
    return list(ChangeKind).index(change.kind), -_size(change)
