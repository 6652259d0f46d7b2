"""Giving regressions the commits that bisections have found for them."""

from collections import defaultdict
from dataclasses import replace

from farm.analysis.changes import Change
from farm.store import experiments
from farm.store.experiments import BisectionRecord, Culprit
from farm.store.layout import Store
from farm.versions import short

FIRST_BAD = "first bad commit "


class Bisected:
    def __init__(self, store: Store) -> None:
        self.records = experiments.read(store, BisectionRecord)
        self._found = defaultdict(list)
        for record in self.records:
            for each in record.culprits:
                self._found[each.case_id, each.target_soc, each.kind].append((record, each))

    def findings(self, change: Change) -> list[tuple[BisectionRecord, Culprit]]:
        """Those of the bisections of the change's group, or of its very range of commits."""
        key = change.case_id, change.target_soc, change.kind
        return [
            (record, culprit)
            for record, culprit in self._found.get(key, ())
            if record.group == change.group or _is_range_of(record, change)
        ]

    def first_bad(self, change: Change) -> list[tuple[BisectionRecord, Culprit]]:
        """Those of the latest bisection that has named a commit."""
        named = [(record, culprit) for record, culprit in self.findings(change) if culprit.commit]
        return [(record, culprit) for record, culprit in named if record is named[-1][0]]

    def applied(self, change: Change) -> Change:
        culprits = [culprit for _, culprit in self.first_bad(change)]
        if not culprits:
            return change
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
