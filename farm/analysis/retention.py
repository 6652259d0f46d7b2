"""Which runs are old enough to go, and are not needed for an open regression."""

from collections.abc import Sequence
from datetime import datetime

from farm.analysis.regressions import read_changes
from farm.store.layout import Store
from farm.store.runs import Run, State


def old_runs(runs: Sequence[Run], before: datetime, keep: int) -> list[Run]:
    """Of one track, oldest first: those that started `before`, but for its last `keep`."""
    ended = [run for run in runs if run.state is not State.RUNNING]
    old = ended[: max(len(ended) - keep, 0)]
    return [run for run in old if run.started_at < before]


def witnesses(store: Store, runs: Sequence[Run]) -> list[Run]:
    """Of one track: the runs that show an open regression. Without them it would close unseen."""
    starts = [c.good_since for c in read_changes(store, runs).changes if c.is_open]
    return [run for run in runs if starts and run.started_at >= min(starts)]
