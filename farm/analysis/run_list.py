"""Who runs what, where, and how far it is."""

from farm.store.control import Activity, read_activity
from farm.store.layout import Store
from farm.store.reading import DamagedRun, read_results
from farm.store.run_names import EXPERIMENT_LABEL
from farm.store.runs import Run, State
from farm.store.schema import Record


def listed_runs(store: Store, track: str | None, ended: int) -> list[Run]:
    """Returns the running runs and then so many of the others, each newest first."""
    runs = [run for run in store.every_run()[::-1] if track is None or run.may_be_on(track)]
    if track is not None and not runs:
        store.find("latest", track)  # It refuses the track, and names those that there are.
    running = [run for run in runs if run.state is State.RUNNING]
    return running + [run for run in runs if run.state is not State.RUNNING][:ended]


def describe_run(store: Store, run: Run) -> Record:
    try:
        done = len(read_results(store, run, ["final"]))
        run = run.holding(done)
    except DamagedRun as error:
        done = None
        run = run.holding(0).model_copy(update={"stopped_by": run.stopped_by or str(error)})
    is_running = run.state is State.RUNNING
    activity = read_activity(store.folder(run.run_id)) if is_running else Activity()
    return {
        "run_id": run.run_id,
        "track": run.track,
        "state": run.state.value,
        "user": run.user,
        "host": run.host,
        "address": run.job.get("address"),
        "priority": run.job.get("priority", 0),
        "done": done,
        # A sweep counts its rows once it has a device, and an experiment when it ends.
        "planned": run.planned or None,
        "devices": activity.devices if is_running else sorted(run.busy),
        "waiting_for": activity.waiting_for,
        "started_at": run.started_at,
        "finished_at": run.finished_at,
        "stopped_by": run.stopped_by,
        "experiment": run.labels.get(EXPERIMENT_LABEL),
        "commit": run.labels.get("commit"),
        "command": run.command,
    }
