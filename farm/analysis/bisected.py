"""Giving regressions the commits that bisections have found for them."""

from collections import defaultdict
from dataclasses import replace

from farm.analysis.changes import Change
from farm.store import experiments
from farm.store.experiments import BisectionRecord
from farm.store.layout import Store
from farm.versions import short

FIRST_BAD = "first bad commit "


class Bisected:
    def __init__(self, store: Store) -> None:
        self._found = defaultdict(list)
        for record in experiments.read(store, BisectionRecord):
            for each in record.culprits:
                if each.commit:
                    self._found[each.case_id, each.target_soc, each.kind].append((record, each))

    def applied(self, change: Change) -> Change:
        """Uses the latest bisection of the change's group, or of its very range of commits."""
        found = [
            (record, culprit)
            for record, culprit in self._found.get(
                (change.case_id, change.target_soc, change.kind), ()
            )
            if record.group == change.group or _is_range_of(record, change)
        ]
        if not found:
            return change
        culprits = [culprit for record, culprit in found if record is found[-1][0]]
        names = (f"{FIRST_BAD}{short(str(c.commit))} by {c.author}: {c.subject}" for c in culprits)
        suspects = (*dict.fromkeys(names), *change.suspects)
        return replace(change, first_bad_commit=culprits[0].commit, suspects=suspects)


def _is_range_of(record: BisectionRecord, change: Change) -> bool:
    for suspect in change.suspects:
        name, _, commits = suspect.partition(" ")
        if name == "commit":
            good, _, bad = commits.partition("..")
            return record.good.startswith(good) and record.bad.startswith(bad)
    return False
