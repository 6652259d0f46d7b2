"""`farm roofline`."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from farm.cli.group import main
from farm.cli.options import format_option, store_option, track_option
from farm.errors import Incomplete
from farm.files.escaping import printable
from farm.reporting.terminal import print_records, print_table

if TYPE_CHECKING:
    from farm.analysis.roofline import CaseLimit
    from farm.store.layout import Store

log = logging.getLogger(__name__)

_ROWS = 25


@main.command()
@click.argument("name", metavar="[RUN]", default="latest")
@click.option("--all", "whole", is_flag=True, help=f"Show every case, not the first {_ROWS}.")
@track_option
@store_option
@format_option
def roofline(name: str, whole: bool, track: str, store: "Store", output_format: str) -> None:
    """Rank a run's perf cases by the time that they lose against their chip's limit.

    RUN is a run's id, `latest` or `previous`. The exit status is 3 if the run is incomplete, or if
    no case of it can be ranked.

    \b
    Examples:
      farm roofline
      farm roofline latest@nightly --format csv
    """
    from farm.analysis import roofline
    from farm.store.reading import read_results
    from farm.store.runs import State

    run = store.find(name, track)
    results = read_results(store, run, roofline.COLUMNS)
    cases, unranked = roofline.ranked(results), roofline.count_unranked(results)
    if output_format != "table":
        columns = list(roofline.CaseLimit.__dataclass_fields__)
        print_records([vars(case) for case in cases], output_format, columns)
    elif cases:
        _show(cases, None if whole else _ROWS)
        _show_peaks(store, {case.chip for case in cases}, overridden=bool(run.job.get("peaks")))
    if unranked:
        log.warning("timed cases that have no limit, or that did not pass: %d", unranked)
    if not cases:
        raise Incomplete(f"run {run.run_id} has no perf case that passed and has a limit")
    if run.holding(len(results)).state is not State.COMPLETE:
        raise Incomplete(f"run {run.run_id} is not complete, so cases may be missing")


def _show(cases: Sequence["CaseLimit"], most: int | None) -> None:
    columns = ["case_name", "op", *["soc"] * (len({case.soc for case in cases}) > 1)]
    columns += ["latency_us", "limit_us", "lost_us", "roofline_share", "bound"]
    columns += ["disturbed"] * any(case.disturbed for case in cases[:most])
    print_table([vars(case) for case in cases[:most]], columns)
    if most and len(cases) > most:
        click.echo(f"... and {len(cases) - most:,} more cases; --all shows them")


def _show_peaks(store: "Store", chips: set[str | None], *, overridden: bool) -> None:
    from farm.store.peaks import read_peaks

    click.echo()
    for chip, measured in read_peaks(store).items():
        if chip in chips:
            click.echo(printable(f"Measured on {chip}: {measured.peaks}"))
    if overridden:
        click.echo("The run's job gives peaks of its own, which replace measured ones.")
