"""What has happened to a track's groups since a target was last told. This sends nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from farm.analysis.changes import Change, ChangeState
from farm.analysis.closing import subject
from farm.analysis.regressions import TrackChanges
from farm.store.notifications import AnnouncedChange, Ledger


@dataclass(frozen=True)
class GroupEvent:
    name: str
    """`opened` or `closed`, or `grew` if an open group has reached a further owner's cases."""
    group: str
    changes: Sequence[Change]
    vanished: Sequence[AnnouncedChange] = ()
    """These were announced, and the history no longer shows them."""


def advance(
    ledger: Ledger, found: TrackChanges, wanted: Callable[[Change], bool], *, is_damaged: bool
) -> list[GroupEvent]:
    """Brings the ledger up to date, and returns the events that this takes.

    Later results can move a change's start, and so its group. A change that was announced is
    therefore recognised by its case, and stays in the group in which it was announced.
    """
    unannounced = defaultdict(list)
    for change in found.changes:
        if change.state is not ChangeState.IMPROVEMENT:
            unannounced[subject(change)].append(change)
    followed = _followed(ledger, unannounced)
    groups = defaultdict(list)
    for change in filter(wanted, (each for changes in unannounced.values() for each in changes)):
        groups[change.group].append(change)

    events = []
    for group, pairs in followed.items():
        joined = [change for change in groups.pop(group, ()) if change.is_open]
        changes = [*(change for _, change in pairs if change), *joined]
        vanished = [told for told, change in pairs if not change]
        ledger.announced[group] = [*map(_noted, changes), *vanished]
        told_owners = {owner for told, _ in pairs for owner in told.owners}
        if further := [change for change in joined if set(change.owners) - told_owners]:
            events.append(GroupEvent("grew", group, further))
        # A damaged run can hide a regression, which is no reason to call it closed.
        if not any(change.is_open for change in changes) and not (vanished and is_damaged):
            del ledger.announced[group]
            events.append(GroupEvent("closed", group, changes, vanished))
    events += _new_events(ledger, groups)
    ledger.seen_until = max((run.started_at for run in found.searched), default=ledger.seen_until)
    return events


def _followed(
    ledger: Ledger, unannounced: dict[tuple[str | None, ...], list[Change]]
) -> dict[str, list[tuple[AnnouncedChange, Change | None]]]:
    """Pairs each announced change with what it is now, and takes that out of `unannounced`."""
    every = [(group, told) for group, members in ledger.announced.items() for told in members]

    def distance(told: AnnouncedChange, change: Change) -> float:
        return abs((change.started_at - told.started_at).total_seconds())

    def is_unmoved(told: AnnouncedChange) -> bool:
        return any(not distance(told, change) for change in unannounced[told.subject])

    followed: dict[str, list[tuple[AnnouncedChange, Change | None]]] = {
        group: [] for group in ledger.announced
    }
    for group, told in sorted(every, key=lambda pair: not is_unmoved(pair[1])):
        candidates = [
            change
            for change in unannounced[told.subject]
            if change.state is not ChangeState.RECOVERED
            or (change.closed_at and change.closed_at > told.started_at)
        ]
        now = min(candidates, key=partial(distance, told), default=None)
        if now:
            unannounced[told.subject].remove(now)
        followed[group].append((told, now))
    return followed


def _new_events(ledger: Ledger, groups: dict[str, list[Change]]) -> Iterator[GroupEvent]:
    """A new target is told what is open. Others also hear what came and went since last time."""
    for group, changes in sorted(groups.items(), key=lambda item: item[1][0].started_at):
        since = ledger.seen_until
        missed = [
            change
            for change in changes
            if change.state is ChangeState.RECOVERED and since and change.started_at > since
        ]
        if still_open := [change for change in changes if change.is_open]:
            ledger.announced[group] = list(map(_noted, still_open))
            yield GroupEvent("opened", group, still_open)
        elif missed:
            yield GroupEvent("closed", group, missed)


def _noted(change: Change) -> AnnouncedChange:
    return AnnouncedChange(
        subject=subject(change),
        started_at=change.started_at,
        case_name=change.case_name,
        owners=change.owners,
    )
