"""`farm runs` and `farm cancel`."""

from __future__ import annotations

import time
from collections import Counter
from typing import TYPE_CHECKING

import click

from farm.cli.group import main
from farm.cli.options import format_option, store_option
from farm.errors import FarmError, Incomplete
from farm.reporting.terminal import print_records

if TYPE_CHECKING:
    from farm.store.layout import Store
    from farm.store.runs import Run
    from farm.store.schema import Record

_COLUMNS = ("run_id", "track", "state", "who", "priority", "rows", "devices", "note", "command")
_LONGEST_COMMAND = 60
_POLL_S = 0.2


@main.command()
@click.option("--running", is_flag=True, help="Only those that are running.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    metavar="N",
    help="The most runs to list that have ended.",
)
@click.option("--track", help="Only this track.  [default: every track]")
@store_option
@format_option
def runs(running: bool, limit: int, track: str | None, store: Store, output_format: str) -> None:
    """List who runs what, on which devices, and how far it is; and then the latest runs.

    \b
    Examples:
      farm runs
      farm runs --running --format json
    """
    from farm.analysis.run_list import listed_runs

    found = listed_runs(store, track, 0 if running else limit)
    if found or output_format != "table":
        _print(store, found, output_format)
    else:
        click.echo(f"{store.root} has no {'running sweep' if running or not limit else 'runs'}.")


@main.command()
@click.argument("name", metavar="RUN")
@click.option(
    "--wait",
    type=click.IntRange(0),
    default=120,
    show_default=True,
    metavar="S",
    help="How long to wait for the sweep to stop.",
)
@click.option("--track", help="The track of `latest`.  [default: the only track, or default]")
@store_option
@format_option
def cancel(name: str, wait: int, track: str | None, store: Store, output_format: str) -> None:
    """Stop a sweep, a comparison or a bisection cleanly, from any host that has the store.

    What has finished is kept, and `farm run --resume RUN` runs the rest of a sweep. The exit
    status is 2 if RUN is not running, and 3 if it has not stopped within the wait.

    \b
    Examples:
      farm cancel 20300131-020000-3fa9
      farm cancel latest@nightly
    """
    from farm.store.control import request_cancellation
    from farm.store.run_names import EXPERIMENT_LABEL
    from farm.store.runs import State

    of_experiment = [run for run in store.runs() if run.labels.get(EXPERIMENT_LABEL) == name]
    named = of_experiment or [store.find(name, track)]
    run = next((run for run in named if run.state is State.RUNNING), None)
    if run is None:
        raise FarmError(f"run {name} is not running; `farm runs --running` lists those that are")
    folder = store.folder(run.run_id)
    try:
        request_cancellation(folder)
    except OSError as error:
        raise FarmError(f"cannot write to {folder.path} to cancel it: {error.strerror}") from error
    gives_up_at = time.monotonic() + wait
    while (is_running := folder.has_driver()) and time.monotonic() < gives_up_at:
        time.sleep(_POLL_S)
    # The run of an experiment that had stored nothing is gone.
    _print(store, [each for each in store.runs() if each.run_id == run.run_id], output_format)
    if is_running:
        raise Incomplete(f"run {run.run_id} has not stopped yet; the request stays for its driver")
    click.echo(f"Run {run.run_id} has stopped.", err=True)


def _print(store: Store, found: list[Run], output_format: str) -> None:
    from farm.analysis.run_list import describe_run

    records = [describe_run(store, run) for run in found]
    if output_format != "table":
        print_records(records, output_format)
    elif records:
        print_records([record | _in_brief(record) for record in records], output_format, _COLUMNS)


def _in_brief(record: Record) -> Record:
    groups = Counter(device.rpartition(":")[0] for device in record["devices"])
    waiting = record["waiting_for"] and f"waits for {', '.join(record['waiting_for'])}"
    command = record["command"].removeprefix("farm ")
    return {
        "who": record["user"] and f"{record['user']}@{record['host']}",
        "rows": "/".join(
            str(record[key]) for key in ("done", "planned") if record[key] is not None
        ),
        "devices": ", ".join(f"{count} on {group}" for group, count in groups.items()),
        "note": "; ".join(filter(None, [record["experiment"], waiting, record["stopped_by"]])),
        "command": command[:_LONGEST_COMMAND] + "..." * (len(command) > _LONGEST_COMMAND),
    }
