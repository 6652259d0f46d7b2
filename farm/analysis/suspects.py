"""What else changed when a series did, and which changes go together."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from farm.analysis.history import History
from farm.store.runs import Run


class Suspects:
    def __init__(self, history: History) -> None:
        self._history = history
        self._between_runs = lru_cache(maxsize=None)(self._differences)

    def between(self, good_row: int, bad_row: int) -> tuple[str, ...]:
        """The likeliest first."""
        run_of, columns = self._history.run_of, self._history.columns
        return self._between_runs(
            int(run_of[good_row]),
            int(run_of[bad_row]),
            columns.text("device_id", good_row),
            columns.text("device_id", bad_row),
        )

    def _differences(
        self, good_run: int, bad_run: int, good_card: str | None, bad_card: str | None
    ) -> tuple[str, ...]:
        good, bad = self._history.runs[good_run], self._history.runs[bad_run]
        old, new = _facts(good, good_card), _facts(bad, bad_card)
        if old.get("node") != new.get("node"):
            old.pop("card", None)
        return tuple(_describe(old, new))


def _facts(run: Run, card: str | None) -> dict[str, str]:
    node = card.rsplit(":", 2)[0] if card else None
    facts = {"commit": run.labels.get("commit"), **run.builds.get(node or "", {})}
    facts |= {name: version for name, version in run.versions.items() if name not in facts}
    if run.plugins and "plugins" not in facts:
        facts["plugins"] = ",".join(sorted(digest[:12] for digest in run.plugins.values()))
    facts |= {"node": node, "card": card}
    return {name: value for name, value in facts.items() if value}


def _describe(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    for name, value in new.items():
        if old.get(name, value) != value:
            yield f"{name} {old[name]}{'..' if name == 'commit' else ' -> '}{value}"


def groups(runs: Sequence[Run], candidates: Sequence[Sequence[int]]) -> list[str]:
    """A group for each change, given the runs in which it may have started, likeliest first.

    A change whose start is in doubt joins the run in which most others started.
    """
    causes = _causes(runs)
    votes = Counter(causes[of[0]] for of in candidates)
    return [max((causes[run] for run in of), key=votes.__getitem__) for of in candidates]


def _causes(runs: Sequence[Run]) -> list[str]:
    """Runs share a cause if they started together, or took one commit to their different SoCs."""
    causes = []
    first_with: dict[str, Run] = {}
    seen: set[tuple[str, str]] = set()
    for run in runs:
        origin = run
        if commit := run.labels.get("commit"):
            hardware = (commit, f"{run.device} {run.job.get('soc')} {sorted(run.builds)}")
            if hardware not in seen:
                origin = first_with.setdefault(commit, run)
            seen.add(hardware)
        text = f"{origin.track} {origin.started_at.timestamp()}"
        causes.append(hashlib.sha256(text.encode()).hexdigest()[:8])
    return causes
