"""`farm trend`."""

from typing import TYPE_CHECKING

import click

from farm.analysis.naming import is_soc
from farm.cli.group import main
from farm.cli.options import format_option, store_option, track_option
from farm.reporting.terminal import print_records

if TYPE_CHECKING:
    from farm.store.layout import Store

_SERIES = ("case_name", "case_id", "op", "soc", "target_soc", "provider")


@main.command()
@click.argument("case", required=False)
@click.option("--op", help="One operator's cases.")
@click.option("--soc", help="Only what ran on this hardware.")
@click.option("--last", type=click.IntRange(1), metavar="N", help="Show only the last N runs.")
@track_option
@store_option
@format_option
def trend(
    case: str | None,
    op: str | None,
    soc: str | None,
    last: int | None,
    track: str,
    store: "Store",
    output_format: str,
) -> None:
    """Show latency, error and pass rate over time, with changes marked.

    CASE is a name or an id. Without one, this is of an operator or the whole suite.

    \b
    Examples:
      farm trend AddPerf
      farm trend --op Linear --last 14
      farm trend --track nightly --format csv
    """
    from farm.analysis.regressions import changes_in, read_history
    from farm.analysis.trend import CasePoint, SuitePoint, Trends, flattened
    from farm.store.reading import runs_of

    history = read_history(store, runs_of(store, track))
    trends = Trends(history, changes_in(store, history).changes)
    points: list[CasePoint] | list[SuitePoint]
    if case is None:
        points = trends.of_suite(op)
    else:
        points = [point for found in trends.find(case, op) for point in trends.of_case(found)]
    records = [flattened(point) for point in points if soc is None or is_soc(point.soc, soc)]
    if last:
        since = sorted({record["started_at"] for record in records})[-last:]
        records = [record for record in records if record["started_at"] >= since[0]]
    if output_format == "table" and case is not None:
        for record in records:
            record |= {name: "; ".join(record[name]) or None for name in ("changes", "restarts")}
    varying = [name for name in _SERIES if len({record.get(name) for record in records}) > 1]
    figures = list(points[0].figures) if points else []
    shown = ["status", *figures, "changes", "restarts"]
    if case is None:
        shown = ["passed", "tested", "pass_rate", *figures, "worse", "better"]
        shown += ["restarts"] * any(record["restarts"] for record in records)
    filled = [name for name in shown if any(record.get(name) is not None for record in records)]
    print_records(records, output_format, ["started_at", "run_id", *varying, *filled])
