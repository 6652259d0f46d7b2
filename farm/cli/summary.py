"""Printing how a sweep went."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

import click

from farm.cli.output import print_table
from farm.files.escaping import printable
from farm.outcome import NOT_RUN, Status

if TYPE_CHECKING:
    from farm.sweep.summary import Records, Summary

_MOST_ROWS = 20
_MOST_REASONS = 8


def as_json(summary: Summary) -> dict[str, Any]:
    run = summary.run
    return {
        **run.model_dump(include={"run_id", "track", "state", "stopped_by", "device", "provider"}),
        "target_socs": run.job["soc"],
        "chips": summary.chips,
        "planned": run.planned,
        "counts": {status.value: summary.counts.get(status, 0) for status in Status},
        "tested": summary.tested,
        "judged_by_rules": summary.judged_by_rules,
        "failures": summary.failures,
        "known_failures": summary.known,
        "now_passing": summary.now_passing,
        "expired": [entry.model_dump() for entry in summary.expired],
        "flaky": summary.flaky,
        "order_dependent": summary.order_dependent,
        "busy": run.busy,
    }


def print_summary(summary: Summary) -> None:
    for name, notes in summary.notes:
        click.secho(f"\n{printable(name)}", bold=True)
        click.echo("\n".join(f"  {printable(note)}" for note in notes))
    _print_rows("Did not pass", summary.failures, "reason")
    _print_rows("Known failures", summary.known, "known_failure")
    _print_rows(
        "Known failures that now pass; take them off the list", summary.now_passing, "known_failure"
    )
    _print_rows("Order-dependent: failed after other cases, passed alone", summary.order_dependent)
    _print_rows("Flaky", [row for row in summary.flaky if row not in summary.order_dependent])
    if reasons := summary.not_run.most_common(_MOST_REASONS):
        rows = [{"rows": n, "status": status, "reason": why} for (status, why), n in reasons]
        print_table(rows, title="Not run")
        _print_rest(len(summary.not_run) - _MOST_REASONS, "reasons")
    click.echo()
    for line in _totals(summary):
        click.echo(printable(line))
    verdict, colour = _verdict(summary)
    click.secho(printable(verdict), fg=colour, bold=True)


def _print_rows(title: str, rows: Records, *more: str) -> None:
    if rows:
        several = len({row["target_soc"] for row in rows}) > 1
        columns = ["status", "case_name", "row_id", *["target_soc"] * several, *more]
        print_table(rows[:_MOST_ROWS], columns, title)
        _print_rest(len(rows) - _MOST_ROWS, "rows; `farm report` has them all")


def _print_rest(count: int, what: str) -> None:
    if count > 0:
        click.echo(f"... and {count} more {what}")


def _totals(summary: Summary) -> Iterator[str]:
    from farm.sweep.progress import tally

    run = summary.run
    chips = f" ({', '.join(summary.chips)})" if summary.chips else ""
    yield f"Run {run.run_id} on track {run.track}"
    providers, targets = ", ".join(summary.providers), ", ".join(run.job["soc"])
    yield f"Device {run.device}{chips}; provider {providers}; target {targets}"
    yield tally(dict.fromkeys([Status.PASSED, *sorted(NOT_RUN)], 0) | summary.counts)
    if summary.judged_by_rules:
        yield (
            f"Of the {summary.tested} rows tested, {summary.judged_by_rules} were judged by the "
            "farm's argument rules, with no operator run"
        )
    for baseline, ratios in summary.speedups.items():
        mean = geometric_mean(ratios)
        yield f"Speedup over {baseline}: {mean:.2f}x, as a geometric mean of {len(ratios)}"
    if run.busy:
        yield "Busy: " + ", ".join(
            f"{name} {share:.0%}" for name, share in sorted(run.busy.items())
        )
    if summary.dumps_left_out:
        yield f"{summary.dumps_left_out} files were not kept, being past the job's dump.budget_mb"
    for entry in summary.expired:
        yield f"The known failure {entry.case} ({entry.reason}) expired on {entry.expires}"


def _verdict(summary: Summary) -> tuple[str, str]:
    run = summary.run
    if run.stopped_by:
        missing = run.planned - sum(summary.counts.values())
        return (
            f"INCOMPLETE, as {run.stopped_by}. {missing} rows have no result; "
            f"`farm run --resume {run.run_id}` runs them"
        ), "yellow"
    if summary.incomplete:
        return "NOTHING WAS TESTED", "yellow"
    return ("PASSED", "green") if summary.good else ("FAILED", "red")
