"""A stored run in full, for `farm report`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from farm.analysis.report import PassRate, Report
from farm.files.escaping import printable
from farm.measures import ERROR, LATENCY, MEASURES, Measure
from farm.reporting.sweep_summary import print_regressions, print_verdict
from farm.reporting.terminal import Records, print_table
from farm.versions import short


def as_json(report: Report) -> dict[str, Any]:
    return {
        "run": report.run.model_dump(exclude={"job"}),
        "verdict": report.verdict,
        "problems": report.problems,
        "counts": report.counts,
        "pass_rates": {by: [*map(asdict, rates)] for by, rates in report.pass_rates.items()},
        "failures": report.failures,
        "regressions": report.regressions,
        "disturbed": report.disturbed,
        "known_failures": report.known_failures,
        "flaky": report.flaky,
        "order_dependent": report.order_dependent,
        "patterns": [*map(asdict, report.patterns)],
        "timings": report.measured(LATENCY),
        "speedups": [*map(asdict, report.speedups)],
        "slow_cards": [*map(asdict, report.slow_cards)],
        **{measure.name: report.measured(measure) for measure in _other_measures()},
        "builds": _builds(report),
    }


def _other_measures() -> list[Measure]:
    return [measure for measure in MEASURES.values() if measure not in (LATENCY, ERROR)]


def _builds(report: Report) -> Records:
    return [
        row | {"stages": details.stages, "notes": details.notes}
        for row, details in report.detailed
        if details.stages
    ]


def print_report(found: Report, most: int | None) -> None:
    def section(title: str, records: Records, *columns: str) -> None:
        if shown := records[:most]:
            print_table(shown, _filled(shown, columns or list(shown[0])), title)
        if len(shown) < len(records):
            click.echo(f"and {len(records) - len(shown):,} more; --all shows them")

    run = found.run
    labels = "".join(f", {key}={value}" for key, value in run.labels.items())
    state = f"{run.state}: {run.stopped_by}" if run.stopped_by else run.state
    heading = f"Run {run.run_id} on track {run.track}, provider {run.provider}{labels} ({state})"
    click.secho(short(printable(heading)), bold=True)
    counts = [f"{count:,} {status}" for status, count in found.counts.items() if count]
    click.echo(", ".join(counts) or "no results")

    row = ("case_name", "op", "row_id")
    section("Not passing", found.failures, "status", *row, "diagnosis", "reason")
    print_regressions(found, most)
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
    section("Timings", found.measured(LATENCY), "case_name", "op", "soc", *speed, "disturbed")
    section("Slow on one card only", [vars(each) for each in found.slow_cards])
    for measure in _other_measures():
        columns = ("case_name", "op", "target_soc", measure.column)
        section(measure.name.capitalize(), found.measured(measure), *columns)
    stages = [
        {"op": build["op"], "stage": stage["name"], **stage, "note": "; ".join(build["notes"])}
        for build in _builds(found)
        for stage in build["stages"]
    ]
    section("Stages", stages, "op", "stage", "status", "seconds", "note")
    click.echo()
    print_verdict(found)


def _filled(records: Records, columns: Sequence[str]) -> list[str]:
    """Returns the columns that have something to show."""
    return [name for name in columns if any(record.get(name) for record in records)]


def _rate(by: str, rate: PassRate) -> dict[str, object]:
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
        "self-checked": rate.self_checked or "",
        **{name: vars(rate)[name] for name in ("skipped", "unsupported", "invalid", "error")},
    }
