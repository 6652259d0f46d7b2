"""`farm sql`."""

import logging
from typing import TYPE_CHECKING

import click

from farm.cli.group import main
from farm.cli.options import format_option, pairs, store_option
from farm.errors import FarmError
from farm.reporting.terminal import print_records, print_table

if TYPE_CHECKING:
    from farm.store.layout import Store

log = logging.getLogger(__name__)


@main.command()
@click.argument("query")
@click.option(
    "--param", "parameters", multiple=True, callback=pairs, metavar="K=V", help="The text of $K."
)
@store_option
@format_option
def sql(query: str, parameters: dict[str, str], store: "Store", output_format: str) -> None:
    """Answer a read-only DuckDB query over the views results, attempts, runs and regressions.

    \b
    Examples:
      farm sql "DESCRIBE results"
      farm sql "SELECT op, status, count(*) FROM results GROUP BY ALL ORDER BY ALL"
      farm sql "SELECT run_id, state, labels FROM runs" --format json
      farm sql 'SELECT case_name, state FROM regressions WHERE soc = $soc' --param soc=Ascend950
    """
    from farm.analysis import queries

    if not store.count_records():
        log.warning("%s holds no runs; fill it with `farm run` or `farm import`", store.root)
    table = queries.query(store, query, parameters or None)
    try:
        records = table.to_pylist(maps_as_pydicts="strict")
    except (OverflowError, TypeError, ValueError) as error:  # Such as the date `infinity`.
        raise FarmError(f"cannot print the answer ({error}); cast it to VARCHAR") from error
    if output_format == "table":  # A value may be copied into the next query.
        print_table(records, table.column_names, whole_hashes=True)
    else:
        print_records(records, output_format, table.column_names)
