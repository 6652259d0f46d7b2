"""`farm import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cli.group import main
from farm.cli.options import format_option, store_option
from farm.reporting.terminal import print_records

if TYPE_CHECKING:
    from farm.store.layout import Store

_LISTED = 20


@main.command("import")
@click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--soc", help="What ran an ATB or TTK file that does not say.")
@click.option(
    "--started-at",
    metavar="TIME",
    help="When the ATB or TTK files ran, as one run.  [default: each file's own time]",
)
@click.option("--commit", help="The revision under test, where the file names none.")
@click.option("--provider", help="What was under test.  [default: by the kind of file]")
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 01/02/2025."
)
@click.option("--decimal-mark", type=click.Choice([".", ","]), help="How to read 1,234.")
@click.option("--track", default="default", show_default=True, help="The track to add them to.")
@store_option
@format_option
def import_results(
    paths: tuple[Path, ...], track: str, store: "Store", output_format: str, **given: Any
) -> None:
    """Add earlier results to the store: all of them or none, and no row twice.

    It reads ATB's and TTK's result files, and a plain CSV of started_at, case_name, op, soc and
    latency_us, with status, error_ratio and commit if it has them.

    \b
    Examples:
      farm import history.csv --track nightly
      farm import out/*_csvopstest_result.csv --soc 910B --started-at 2025-03-01T02:00+08:00
    """
    from farm.store.importing import read_batches
    from farm.store.importing.batch import Given
    from farm.store.importing.storing import store_batches
    from farm.store.packs import packs_of

    runs = store_batches(store, read_batches(paths, Given(**given)), track)
    packs_of(store, store.runs(track))  # Or the first reader would have to.
    records = [
        each.run.model_dump(include={"run_id", "track", "started_at"})
        | {"soc": each.rows["soc"][0].as_py(), "added": each.added, "repeated": each.repeated}
        for each in runs
    ]
    if output_format != "table" or len(records) <= _LISTED:
        print_records(records, output_format)
    totals = f"{sum(each.added for each in runs):,} results added"
    totals += f" to {sum(each.added > 0 for each in runs):,} runs"
    if repeated := sum(each.repeated for each in runs):
        totals += f"; {repeated:,} were there already"
    click.echo(totals, err=True)
