"""Cases that stop passing, and telling those that broke from those that are flaky."""

from collections.abc import Collection, Sequence

from farm.analysis import policy
from farm.analysis.detectors.findings import Finding


def detect_failures(failing: Sequence[bool], retried: Collection[int] = ()) -> list[Finding]:
    """Findings go from 0 to 1 and back. At the places `retried`, a retry changed the verdict."""
    changes = [at for at in range(1, len(failing)) if failing[at] != failing[at - 1]]
    findings = [
        Finding(at, failing[at - 1], failing[at], "step", recovered_at=end if failing[at] else None)
        for at, end in zip(changes, [*changes[1:], None], strict=False)
    ]
    return fold_flapping(findings, len(failing), retried)


def fold_flapping(
    findings: Sequence[Finding], length: int, retried: Collection[int] = ()
) -> list[Finding]:
    """Short spells that keep coming become one flaky finding. A lasting one is left as it is."""
    bouts: list[list[Finding]] = []
    for spell in findings:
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
            flaky.append(Finding(first.at, first.before, first.after, "flapping", flaky=True))
    return [finding for finding in findings if finding.at not in folded] + flaky
