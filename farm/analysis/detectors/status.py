"""Cases that stop passing, and telling those that broke from those that are flaky."""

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
    """Short spells that keep coming become one flaky change. A lasting one is left as it is."""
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
