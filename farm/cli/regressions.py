"""`farm regressions` and `farm accept`."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from farm.analysis.changes import Change, ChangeKind, ChangeState
from farm.analysis.naming import case_ids
from farm.cli.group import Exit, main
from farm.cli.options import format_option, store_option, track_option
from farm.errors import FarmError
from farm.files.escaping import printable
from farm.reporting.terminal import print_records, print_table

if TYPE_CHECKING:
    from farm.analysis.regressions import TrackChanges
    from farm.store.layout import Store

_FIELDS = list(Change.__dataclass_fields__)
_MOST_NAMES = 10
_RUNS_WITH_RESTARTS = 10
"""Without `--all`, the restarts of this many of the latest runs are shown."""


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    kinds = click.Choice([kind.value for kind in ChangeKind])
    command = click.option("--owner", metavar="NAME", help="Only this owner's cases.")(command)
    command = click.option("--soc", help="Only what ran on this hardware.")(command)
    command = click.option("--op", help="Only this operator.")(command)
    return click.option("--kind", type=kinds, help="Only this kind of change.")(command)


@main.command()
@click.option("--all", "everything", is_flag=True, help="Every change ever, improvements too.")
@_filters
@track_option
@store_option
@format_option
def regressions(
    everything: bool, track: str, store: "Store", output_format: str, **filters: Any
) -> None:
    """List the open regressions, grouped by likely cause. Exits 1 while there is one.

    Otherwise it exits 3 if a run of the track is damaged, since that run may hide one.

    \b
    Examples:
      farm regressions
      farm regressions --track nightly --kind precision
      farm regressions --owner @kernels/attention
      farm regressions --all --format json
    """
    found = _search(store, track)
    changes = found.chosen(store, **filters)
    _print([change for change in changes if everything or change.is_open], output_format)
    states = Counter(change.state for change in changes)
    totals = f"{states[ChangeState.OPEN]:,} open on track {track}"
    others = [f"{count:,} {state}" for state, count in states.items() if state != ChangeState.OPEN]
    if others:
        totals += f"; {'' if everything else '--all '}also shows {', '.join(others)}"
    _print_restarts(found, everything)
    _print_unmeasured(found)
    click.echo(totals, err=True)
    undecided = Exit.INCOMPLETE if _report_damage(store, track, found) else Exit.GOOD
    raise click.exceptions.Exit(Exit.FOUND if states[ChangeState.OPEN] else undecided)


@main.command()
@click.argument("names", metavar="CASE_OR_GROUP...", nargs=-1, required=True)
@click.option("--note", required=True, help="Why. It is shown with the change from now on.")
@click.option("--by", metavar="NAME", help="Who accepts it.  [default: your user name]")
@_filters
@track_option
@store_option
@format_option
def accept(
    names: tuple[str, ...],
    note: str,
    by: str | None,
    track: str,
    store: "Store",
    output_format: str,
    **filters: Any,
) -> None:
    """Close open regressions, by a case's name or id or by their group.

    \b
    Examples:
      farm accept AddPerf --note "slower on purpose: checks for overflow now"
      farm accept 3fa9c1d2 --kind precision --note "CANN 8.3 rounds otherwise"
    """
    from farm.analysis import regressions
    from farm.store.control import current_user

    if not note.strip():
        raise FarmError("--note must say why")
    still_open = [
        change for change in _search(store, track).chosen(store, **filters) if change.is_open
    ]
    cases = [(change.case_id, change.case_name) for change in still_open]
    chosen: set[Change] = set()
    for name in names:
        ids = case_ids(name, cases)
        named = {change for change in still_open if change.group == name or change.case_id in ids}
        if not named:
            raise FarmError(f"no open regression is of {name!r}; `farm regressions` lists them")
        chosen |= named
    changes = [change for change in still_open if change in chosen]
    _print(regressions.accept(store, changes, note, by or current_user()), output_format)


def _search(store: "Store", track: str) -> "TrackChanges":
    # On many small columns, Arrow's own allocator spends more time claiming pages than reading.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from farm.analysis.regressions import read_changes
    from farm.store.reading import runs_of

    return read_changes(store, runs_of(store, track))


def _print_restarts(found: "TrackChanges", everything: bool) -> None:
    recent = {run.run_id for run in found.searched[-_RUNS_WITH_RESTARTS:]}
    for restart in found.restarts:
        if everything or restart.run.run_id in recent:
            click.echo(printable(restart.sentence), err=True)


def _print_unmeasured(found: "TrackChanges") -> None:
    if names := sorted(found.gaps.unmeasured.values()):
        listed = ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)
        text = f"{len(names):,} unmeasured, as their latest timings were all disturbed: {listed}"
        click.echo(printable(text), err=True)


def _report_damage(store: "Store", track: str, found: "TrackChanges") -> bool:
    """Says which runs could hide a regression. Returns whether damage is the cause."""
    from farm.store.runs import RESULTS_LOST

    damaged = [*found.damaged, *store.unreadable(track)]
    for run in found.searched[-1:]:
        if run.stopped_by:
            text = f"The last run, {run.run_id}, is incomplete, as {run.stopped_by}"
            click.echo(printable(text), err=True)
    if damaged:
        names = " ".join(run.run_id for run in damaged)
        text = f"Damaged runs may hide a regression. Restore or `farm prune` them: {names}"
        click.echo(printable(text), err=True)
    return bool(damaged) or any(RESULTS_LOST in (r.stopped_by or "") for r in found.searched[-1:])


def _print(changes: Sequence[Change], output_format: str) -> None:
    if output_format != "table":
        print_records([vars(change) for change in changes], output_format, _FIELDS)
        return
    groups = defaultdict(list)
    for change in changes:
        groups[change.group].append(change)
    for group, of in groups.items():
        [(start, _)] = Counter(change.started_at for change in of).most_common(1)
        named = Counter(suspect for change in of for suspect in change.suspects)
        suspects = [suspect for suspect, _ in named.most_common(6)]
        title = f"Group {group}, since {start:%Y-%m-%d %H:%M}: "
        title += "; ".join(suspects) or "nothing that is recorded differs from the run before"
        columns = ["kind", "state", "case_name", "op", "soc", "change", "evidence"]
        columns += [
            name for name in ("owners", "note", "accepted_by") if any(vars(c)[name] for c in of)
        ]
        rows = [vars(each) | {"change": str(each), "owners": " ".join(each.owners)} for each in of]
        print_table(rows, columns, title)
