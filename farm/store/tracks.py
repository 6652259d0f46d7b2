"""The order of the runs in a track's history."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from farm.store.runs import Run
from farm.versions import DIRTY

GONE_BACK = timedelta(days=7)
"""A track that has run nothing but older commits for this long has been reset to one of them."""

_SHORT_HASH = 7


def histories(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Groups runs, which are oldest first, by their track. Experiments are left out.

    A run of a commit that its track had moved past goes before the runs of the newer commits. It
    therefore replaces none of their results, and closes no regression of theirs.
    """
    tracks: dict[str, list[Run]] = {}
    for run in runs:
        if not run.experiment:
            tracks.setdefault(run.track, []).append(run)
    return {track: _in_commit_order(its_runs) for track, its_runs in tracks.items()}


def moved_past(runs: Sequence[Run]) -> dict[str, datetime]:
    """Returns, by run id, when the track moved past the commit of each run that came too late.

    `runs` are of one track, oldest first. Commits are in the order in which they were first run.
    """
    spellings: dict[str, list[str]] = {}
    left_at: dict[str, datetime] = {}
    newest, went_back, late = None, None, {}
    for run in runs:
        if not (label := run.labels.get("commit", "").removesuffix(DIRTY)):
            continue
        commit = _same_commit(label, spellings.setdefault(label[:_SHORT_HASH], []))
        if moment := run.behind or left_at.get(commit):
            went_back = went_back or run.started_at
            if run.behind or run.started_at - went_back < GONE_BACK:
                late[run.run_id] = moment
                continue
            del left_at[commit]
        if newest not in (None, commit):
            left_at[str(newest)] = run.started_at
        newest, went_back = commit, None
    return late


def _in_commit_order(runs: list[Run]) -> list[Run]:
    late = moved_past(runs)
    return sorted(runs, key=lambda r: (late.get(r.run_id, r.started_at), r.run_id not in late))


def _same_commit(label: str, known: list[str]) -> str:
    """Returns the first spelling of a commit, whose hash may be given in full or cut short."""
    if not label.strip("0123456789abcdef"):
        for other in known:
            if label.startswith(other) or other.startswith(label):
                return other
        known.append(label)
    return label
