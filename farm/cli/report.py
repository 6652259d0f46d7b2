"""`farm report`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli.group import Exit, main
from farm.cli.options import format_option, store_option, track_option
from farm.reporting.terminal import print_json, print_records

if TYPE_CHECKING:
    from farm.store.layout import Store

_ROWS = 25


@main.command()
@click.argument("name", metavar="[RUN]", default="latest")
@click.option("--all", "whole", is_flag=True, help=f"Show whole lists, not their first {_ROWS}.")
@click.option(
    "-o",
    "--output",
    "paths",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Also write the run as .html, .md, .xml (JUnit), .csv, .json or .xlsx. Repeatable.",
)
@track_option
@store_option
@format_option
def report(
    name: str, whole: bool, paths: tuple[Path, ...], track: str, store: "Store", output_format: str
) -> None:
    """Show one run: its failures, pass rates and speedups. Exits as that run did.

    RUN is a run's id, `latest` or `previous`.

    \b
    Examples:
      farm report
      farm report previous --track nightly --format json
      farm report -o report.html -o junit.xml
    """
    from farm.analysis.report import Report
    from farm.reporting import files
    from farm.reporting.run_report import as_json, print_report

    run = store.find(name, track)
    for path in paths:
        files.check(path)
    found = Report(store, run)
    for path in paths:
        files.write(found, path)
    if output_format == "json":
        print_json(as_json(found))
    elif output_format == "csv":
        rates = [{"by": by, **vars(rate)} for by, of in found.pass_rates.items() for rate in of]
        print_records(rates, output_format)
    else:
        print_report(found, None if whole else _ROWS)
    raise click.exceptions.Exit(Exit.of(found.verdict))
