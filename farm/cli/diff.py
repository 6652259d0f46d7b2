"""`farm diff`."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.analysis.changes import movement
from farm.cli.group import Exit, main
from farm.cli.options import comparison_outputs, format_option, store_option, track_option
from farm.cli.selecting import job_fields, selection_options
from farm.files.escaping import printable
from farm.reporting.terminal import print_records, print_table

if TYPE_CHECKING:
    from farm.analysis.diff import Difference
    from farm.store.layout import Store
    from farm.store.runs import Run


@main.command()
@click.argument("first", metavar="[A]", default="previous")
@click.argument("second", metavar="[B]", default="latest")
@click.option(
    "--threshold",
    type=click.FloatRange(0),
    metavar="PERCENT",
    help="By how much a latency must move.  [default: 5, or 30 on a CPU]",
)
@selection_options
@comparison_outputs
@track_option
@store_option
@format_option
def diff(
    first: str,
    second: str,
    threshold: float | None,
    outputs: tuple[Path, ...],
    track: str,
    store: "Store",
    output_format: str,
    **options: Any,
) -> None:
    """List the cases that differ from run A to run B. Exits 1 if one got worse.

    Otherwise it exits 3 if something could not be compared, such as a disturbed timing.
    A run is an id, `latest`, `previous`, `latest@TRACK`, `commit:SHA` or `label:KEY=VALUE`.
    As A, `previous` and `latest` mean the last such run on B's SoC.

    \b
    Examples:
      farm diff previous latest
      farm diff latest@nightly latest@my-branch --format json
      farm diff commit:1f3a latest --op Linear -o comment.md
    """
    from farm.analysis import diff
    from farm.reporting import comparison

    for output in outputs:
        comparison.check(output)
    later = store.find(second, track)
    runs = [diff.counterpart(store, first, track, later), later]
    share = None if threshold is None else threshold / 100
    compared = diff.diff(store, runs[0], runs[1], share, _wanted(store, runs, job_fields(options)))
    for output in outputs:
        comparison.write(comparison.of_diff(compared, *runs), output)
    found = compared.differences
    if output_format != "table":
        fields = list(diff.Difference.__dataclass_fields__)
        print_records([vars(each) for each in found], output_format, fields)
    elif found:
        rows = [vars(each) | {"how": _how(each)} for each in found]
        print_table(rows, ["change", "case_name", "op", "soc", "how"])
    counts = Counter(each.change.replace("_", " ") for each in found)
    totals = [f"{count:,} {change}" for change, count in counts.items()]
    summary = "; ".join(filter(None, [", ".join(totals), *compared.doubts])) or "no difference"
    click.echo(printable(f"{runs[0].run_id} to {runs[1].run_id}: {summary}"), err=True)
    undecided = Exit.GOOD if compared.is_conclusive else Exit.INCOMPLETE
    raise click.exceptions.Exit(Exit.FOUND if compared.is_worse else undecided)


def _wanted(store: "Store", runs: list["Run"], flags: dict[str, Any]) -> Callable[[Any], bool]:
    if not (flags["select"] or "soc" in flags):
        return bool
    from farm.job import stored_rows
    from farm.job.reading import assemble
    from farm.store.reading import read_results

    job = assemble([], flags)
    rows = [read_results(store, run, stored_rows.COLUMNS).to_pylist() for run in runs]
    ids = stored_rows.selected_ids(job.select, rows, store.blob)
    return lambda row: row["case_id"] in ids and (not job.soc or row["target_soc"] in job.soc)


def _how(difference: "Difference") -> str:
    if difference.change == "not_compared":
        return f"{difference.unit or 'status'}: {difference.why}"
    moved = movement(difference.before, difference.after, difference.unit)
    return f"{moved}: {difference.why}" if difference.why else moved
