"""`farm prune`."""

from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING

import click

from farm.cli.group import main
from farm.cli.options import format_option, store_option
from farm.reporting.terminal import print_records

if TYPE_CHECKING:
    from farm.analysis.retention import Retention
    from farm.store.layout import Store
    from farm.store.runs import Run

_COLUMNS = ("what", "run_id", "track", "started_at", "bytes", "path")


@main.command()
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option(
    "--older-than", type=click.IntRange(0, 36_500), metavar="DAYS", help="Runs older than this."
)
@click.option(
    "--keep", type=click.IntRange(1), metavar="N", help="Runs before each track's last N."
)
@click.option("--dumps-only", is_flag=True, help="Remove dumps and logs, and keep the results.")
@click.option("--yes", is_flag=True, help="Remove them. Without this, they are only listed.")
@click.option("--track", help="Only this track.  [default: every track]")
@store_option
@format_option
def prune(
    names: tuple[str, ...],
    older_than: int | None,
    keep: int | None,
    dumps_only: bool,
    yes: bool,
    track: str | None,
    store: "Store",
    output_format: str,
) -> None:
    """List the old runs or dumps that would go, and with --yes remove them.

    Unless it is named, a run stays if it is a track's latest or an open regression rests on it.
    The few results that each case is still compared with outlive their runs.

    \b
    Examples:
      farm prune --older-than 365
      farm prune --older-than 14 --dumps-only --yes
      farm prune --keep 100 --track nightly --yes
    """
    from farm.store import packs, pruning

    if bool(names) == (older_than is not None or keep is not None):
        raise click.UsageError("name runs, or choose them with --older-than or --keep")
    plans: list[Retention] = []
    if names:
        found = (store.find(name, track) for name in names)
        runs = list({run.run_id: run for run in found}.values())
    else:
        runs, plans = _old(store, track, older_than or 0, keep or 1, dumps_only)
    removals = pruning.dumps_of(store, runs) if dumps_only else pruning.whole(store, runs)
    sizes = [removal.size for removal in removals]
    records = [
        {"what": what, "bytes": size, "path": str(path)}
        | {name: getattr(run, name, None) for name in ("run_id", "track", "started_at")}
        for (what, path, run), size in zip(removals, sizes, strict=True)
    ]
    print_records(records, output_format, _COLUMNS)
    for plan in plans if yes else ():
        plan.save_baselines(store)
    for removal in removals if yes else ():
        pruning.remove(store, removal)
    if yes:
        packs.remove_outdated(store)
    ending = "removed" if yes else "would go; --yes removes them"
    click.echo(f"{len(removals):,} of them, {sum(sizes) / 1e6:,.1f} MB, {ending}", err=True)


def _old(
    store: "Store", track: str | None, days: int, keep: int, dumps_only: bool
) -> tuple[list["Run"], list["Retention"]]:
    from farm.analysis.retention import old_runs, retention
    from farm.store.tracks import histories

    before = datetime.now(timezone.utc) - timedelta(days=days)
    going, plans = [], []
    chosen = [run for run in store.runs() if track in (None, run.track)]
    chosen = chosen or [store.find("latest", track)]
    for name, runs in sorted(histories(chosen).items()):
        old = old_runs(runs, before, keep)
        if old and not dumps_only:
            plans.append(plan := retention(store, runs, old))
            old = plan.going
            if plan.spared:
                message = f"{plan.spared:,} old runs of track {name} stay for an open regression"
                click.echo(message, err=True)
        going += old
    return going + old_runs([run for run in chosen if run.experiment], before, keep), plans
