"""Finds cases that stop passing, and tells those that broke from those that are flaky."""

from collections.abc import Collection, Sequence

from farm.analysis import policy
from farm.analysis.detectors.change_point import ChangePoint


def detect_failures(failing: Sequence[bool], retried: Collection[int] = ()) -> list[ChangePoint]:
    """Changes go from 0 to 1 and back. At the places `retried`, a retry changed the verdict."""
    changes = [at for at in range(1, len(failing)) if failing[at] != failing[at - 1]]
    points = [
        ChangePoint(
            at, failing[at - 1], failing[at], "step", recovered_at=end if failing[at] else None
        )
        for at, end in zip(changes, [*changes[1:], None], strict=False)
    ]
    return fold_flapping(points, len(failing), retried)


def fold_flapping(
    points: Sequence[ChangePoint], length: int, retried: Collection[int] = ()
) -> list[ChangePoint]:
    """Makes one change of spells that keep coming. It is flaky, unless they fill most runs."""
    frequent = _frequent(points, length)
    others = [
        point
        for point in points
        if not any(each.at <= point.at <= (each.recovered_at or length) for each in frequent)
    ]
    return _with_flaky(others, length, retried) + frequent


def _frequent(points: Sequence[ChangePoint], length: int) -> list[ChangePoint]:
    """Finds the stretches in which most runs are bad. A few good runs do not end one."""
    frequent: list[ChangePoint] = []
    bad = [False] * length
    episodes, last_end, current = 0, 0, None
    for spell in (point for point in points if point.worse):
        end = spell.recovered_at or length
        if end <= last_end:
            continue  # This is a further rise within one spell.
        if spell.at - last_end >= policy.LASTING_REPAIR:
            episodes, current = 0, None
        episodes, last_end = episodes + 1, end
        bad[spell.at : end] = [True] * (end - spell.at)
        windows = (bad[max(at - policy.FREQUENT_WINDOW, 0) : at] for at in range(spell.at, end + 1))
        often = any(sum(window) >= policy.FREQUENT_FAILURES for window in windows)
        if current is None and often and episodes >= policy.FLAKY_EPISODES:
            current = ChangePoint(spell.at, spell.before, spell.after, "flapping")
            frequent.append(current)
        if current:
            current.after = max(current.after, spell.after)
            current.recovered_at = end if length - end >= policy.LASTING_REPAIR else None
    return frequent


def _with_flaky(
    points: Sequence[ChangePoint], length: int, retried: Collection[int]
) -> list[ChangePoint]:
    """Makes one flaky change of short spells that keep coming. A lasting spell stays as it is."""
    bouts: list[list[ChangePoint]] = []
    for spell in points:
        end = length if spell.recovered_at is None else spell.recovered_at
        if spell.worse and end - spell.at < policy.LASTING_FAILURE:
            if not bouts or spell.at - bouts[-1][-1].at > policy.FLAKY_GAP:
                bouts.append([])
            bouts[-1].append(spell)
    folded: set[int | None] = set()
    flaky = []
    for bout in bouts:
        first = bout[0]
        if len(bout) >= policy.FLAKY_EPISODES or any(
            first.at - policy.FLAKY_GAP <= at <= bout[-1].at for at in retried
        ):
            folded.update(place for spell in bout for place in (spell.at, spell.recovered_at))
            flaky.append(ChangePoint(first.at, first.before, first.after, "flapping", flaky=True))
    return [point for point in points if point.at not in folded] + flaky
