"""What a sweep means for its track. The run records it, so that a report reads no other run."""

import logging
from collections import Counter
from collections.abc import Hashable

from farm.analysis.changes import Change
from farm.analysis.regressions import read_changes, series_of
from farm.store.layout import Store
from farm.store.runs import Run
from farm.store.tracks import histories, moved_past
from farm.store.writer import RunWriter

log = logging.getLogger(__name__)


def note_old_commit(store: Store, run: Run) -> None:
    """The run keeps its place in history even after the commit's first run is pruned."""
    if run.experiment or "commit" not in run.labels:
        return
    runs = [each for each in store.runs() if each.track == run.track and not each.experiment]
    run.behind = moved_past(runs).get(run.run_id)
    if run.behind:
        log.warning(
            "track %s has moved past commit %s, so this run replaces no result of a newer commit "
            "and closes none of their regressions",
            *(run.track, run.labels["commit"]),
        )


def note_regressions(store: Store, writer: RunWriter) -> None:
    """Records the regressions that are open with this run, and would not be without it."""
    run = writer.run
    if run.experiment:
        return
    recorded = [run if each.run_id == run.run_id else each for each in store.runs()]
    runs = histories(recorded).get(run.track, [run])
    now_open = read_changes(store, runs).open
    opened = [change for change in now_open if change.run_id == run.run_id]
    if older := [change for change in now_open if change.run_id != run.run_id]:
        # It can take several runs to prove a slowdown, which then starts at the first of them.
        others = [each for each in runs if each is not run]
        before = Counter(map(_subject, read_changes(store, others).open))
        for change in reversed(older):
            before[_subject(change)] -= 1
            if before[_subject(change)] < 0:
                opened.append(change)
    writer.save_regressions([vars(change) | {"change": str(change)} for change in opened])
    run.earlier_regressions = len(now_open) - len(opened)


def _subject(change: Change) -> Hashable:
    return change.kind, change.unit, series_of(change)
