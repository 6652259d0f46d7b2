"""What a sweep means for its track. The run records it, so that a report reads no other run."""

import logging

from farm.analysis.regressions import opened_by
from farm.store.layout import Store
from farm.store.runs import Run
from farm.store.tracks import moved_past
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
    opened, writer.run.earlier_regressions = opened_by(store, writer.run)
    writer.save_regressions([vars(change) | {"change": str(change)} for change in opened])
