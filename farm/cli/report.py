"""`farm report`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from farm.cli.group import Exit, main
from farm.cli.options import format_option, store_option, track_option
from farm.cli.output import Records, print_json, print_records, print_table
from farm.files.escaping import printable

if TYPE_CHECKING:
    from farm.analysis.report import PassRate, Report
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
    from farm import exports
    from farm.analysis.report import build_report

    run = store.find(name, track)
    for path in paths:
        exports.check(path)
    found = build_report(store, run)
    for path in paths:
        exports.write(store, run, path)
    if output_format == "json":
        print_json(asdict(found) | {"run": run.model_dump(exclude={"job"})})
    elif output_format == "csv":
        rates = [{"by": by, **vars(rate)} for by, of in found.pass_rates.items() for rate in of]
        print_records(rates, output_format)
    else:
        _show(found, None if whole else _ROWS)
    if not found.conclusive:
        raise click.exceptions.Exit(Exit.INCOMPLETE)
    raise click.exceptions.Exit(Exit.GOOD if found.passed else Exit.FOUND)


def _show(found: "Report", most: int | None) -> None:
    def section(title: str, records: Records, *columns: str) -> None:
        if shown := records[:most]:
            print_table(shown, _filled(shown, columns or list(shown[0])), title)
        if len(shown) < len(records):
            click.echo(f"and {len(records) - len(shown):,} more; --all shows them")

    run = found.run
    labels = "".join(f", {key}={value}" for key, value in run.labels.items())
    state = f"{run.state}: {run.stopped_by}" if run.stopped_by else run.state
    heading = f"Run {run.run_id} on track {run.track}, provider {run.provider}{labels} ({state})"
    click.secho(printable(heading), bold=True)
    counts = [f"{count:,} {status}" for status, count in found.counts.items() if count]
    click.echo(", ".join(counts) or "no results")

    row = ("case_name", "op", "row_id")
    section("Not passing", found.failures, "status", *row, "diagnosis", "reason")
    section("What the failures share", [{"pattern": str(each)} for each in found.patterns])
    section("Known failures", found.known_failures, "status", *row, "known_failure")
    section("Flaky", found.flaky, "status", *row)
    section("Failed only after other cases", found.order_dependent, *row)
    for by, noun in (("op", "operator"), ("dtype", "dtype"), ("soc", "SoC")):
        rates = [_rate(by, rate) for rate in found.pass_rates[by]]
        if any(rate[by] for rate in rates):
            print_table(rates, _filled(rates, list(rates[0])), f"Pass rates by {noun}")
    section("Speedups", [vars(each) for each in found.speedups])
    speed = ("latency_us", "latency_spread_us", "baseline_latency_us", "speedup", "timing_method")
    section("Timings", found.timings, "case_name", "op", "soc", *speed, "disturbed")
    section("Slow on one card only", [vars(each) for each in found.slow_cards])
    section("Cycles", found.cycles, "case_name", "op", "target_soc", "cycles")
    stages = [
        {"op": build["op"], "stage": stage["name"], **stage, "note": "; ".join(build["notes"])}
        for build in found.builds
        for stage in build["stages"]
    ]
    section("Stages", stages, "op", "stage", "status", "seconds", "note")


def _filled(records: Records, columns: Sequence[str]) -> list[str]:
    """The columns that have something to show."""
    return [name for name in columns if any(record.get(name) for record in records)]


def _rate(by: str, rate: "PassRate") -> dict[str, object]:
    # Rounded down, so that only a clean sheet reads 100%.
    share = f"{1000 * rate.passed // rate.tested / 10:g}%" if rate.tested else None
    return {
        by: rate.name,
        "soc": rate.soc,
        "target_soc": rate.target_soc if rate.target_soc != rate.soc else None,
        "passed": f"{rate.passed:,} of {rate.tested:,}",
        "rate": share,
        "judged by rules": f"{rate.rules_passed:,} of {rate.rules_tested:,}"
        * bool(rate.rules_tested),
        **{name: vars(rate)[name] for name in ("skipped", "unsupported", "invalid", "error")},
    }
