"""Printing how a sweep went."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import click

from farm.analysis.report import Report, Verdict
from farm.files.escaping import printable
from farm.outcome import NOT_RUN, Status, tally
from farm.reporting.terminal import Records, print_table
from farm.reporting.wording import caveats, counted

_MOST_ROWS = 20
_MOST_REASONS = 8


def as_json(report: Report) -> dict[str, Any]:
    run = report.run
    return {
        **run.model_dump(include={"run_id", "track", "state", "stopped_by", "device", "provider"}),
        "verdict": report.verdict,
        "target_socs": run.job.get("soc", []),
        "chips": report.chips,
        "planned": run.planned,
        "counts": report.counts,
        "tested": report.tested,
        "judged_by_rules": report.judged_by_rules,
        "self_checked": report.self_checked,
        "verdicts_reused": report.verdicts_reused,
        "failures": report.failures,
        "regressions": report.regressions,
        "earlier_regressions": run.earlier_regressions,
        "disturbed": report.disturbed,
        "known_failures": report.known_failures,
        "now_passing": report.now_passing,
        "expired": report.expired,
        "flaky": report.flaky,
        "order_dependent": report.order_dependent,
        "busy": run.busy,
        "kernel_busy": run.kernel_busy,
    }


def _print_notes(report: Report) -> None:
    """Rows that have the same notes are shown together."""
    names: dict[tuple[str, ...], list[str]] = {}
    for row, details in report.detailed:
        if details.notes:
            names.setdefault(tuple(details.notes), []).append(row["case_name"])
    for notes, (first, *others) in names.items():
        more = f" and {len(others)} more" if len(others) > 2 else "".join(f", {n}" for n in others)
        click.secho(f"\n{printable(first + more)}", bold=True)
        click.echo("\n".join(f"  {printable(note)}" for note in notes))


def print_summary(report: Report) -> None:
    _print_notes(report)
    _print_rows("Did not pass", report.failures, "reason")
    print_regressions(report, _MOST_ROWS)
    _print_rows("Known failures", report.known_failures, "known_failure")
    _print_rows(
        "Known failures that now pass; take them off the list", report.now_passing, "known_failure"
    )
    _print_rows("Order-dependent: failed after other cases, passed alone", report.order_dependent)
    _print_rows("Flaky", [row for row in report.flaky if not row["order_dependent"]])
    if reasons := report.not_run.most_common(_MOST_REASONS):
        rows = [{"rows": n, "status": status, "reason": why} for (status, why), n in reasons]
        print_table(rows, title="Not run")
        _print_rest(len(report.not_run) - _MOST_REASONS, "reasons")
    click.echo()
    for line in _totals(report):
        click.echo(printable(line))
    print_verdict(report)


def print_regressions(report: Report, most: int | None) -> None:
    if shown := report.regressions[:most]:
        columns = ["kind", "case_name", "op", "soc", "change", "evidence"]
        print_table(shown, columns, "Regressions that this sweep opened")
        _print_rest(len(report.regressions) - len(shown), "regressions")


def _print_rows(title: str, rows: Records, *more: str) -> None:
    if rows:
        several = len({row["target_soc"] for row in rows}) > 1
        columns = ["status", "case_name", "row_id", *["target_soc"] * several, *more]
        print_table(rows[:_MOST_ROWS], columns, title)
        _print_rest(len(rows) - _MOST_ROWS, "rows; `farm report` has them all")


def _print_rest(count: int, what: str) -> None:
    if count > 0:
        click.echo(f"... and {count} more {what}")


def _totals(report: Report) -> Iterator[str]:
    run = report.run
    chips = f" ({', '.join(report.chips)})" if report.chips else ""
    yield f"Run {run.run_id} on track {run.track}"
    providers, targets = ", ".join(report.providers), ", ".join(run.job.get("soc", []))
    yield f"Device {run.device}{chips}; provider {providers}; target {targets}"
    always = (Status.PASSED, *NOT_RUN)
    yield tally({Status(s): n for s, n in report.counts.items() if n or s in always})
    if report.judged_by_rules:
        yield (
            f"Of the {report.tested} rows tested, {report.judged_by_rules} were judged by the "
            "farm's argument rules, with no operator run"
        )
    if report.self_checked:
        yield (
            f"Of the {report.tested} rows tested, {report.self_checked} checked only themselves: "
            "the same call gave the output and the golden"
        )
    if report.verdicts_reused:
        yield (
            f"{counted(report.verdicts_reused, 'row')} gave the same bits that an earlier run "
            "passed, and needed no golden"
        )
    speedups: dict[str, list[float]] = defaultdict(list)
    for each in report.speedups:
        speedups[each.baseline] += [each.geomean] * each.cases
    for baseline, ratios in speedups.items():
        mean = geometric_mean(ratios)
        yield f"Speedup over {baseline}: {mean:.2f}x, as a geometric mean of {len(ratios)}"
    if run.busy:
        yield "Busy: " + ", ".join(
            f"{name} {share:.0%} ({run.kernel_busy.get(name, 0):.0%} in kernels)"
            for name, share in sorted(run.busy.items())
        )
    if left_out := sum(len(details.dumps_over_budget) for _, details in report.detailed):
        yield f"{left_out} files were not kept, because they exceed the job's dump.budget_mb"


def _still_open(report: Report) -> Iterator[str]:
    if count := report.run.earlier_regressions:
        yield f"Earlier regressions that were still open: {count:,}; see `farm regressions`"


def print_verdict(report: Report) -> None:
    run, verdict = report.run, report.verdict
    for caveat in (*caveats(report), *_still_open(report)):
        click.echo(printable(caveat))
    for problem in report.problems if verdict is Verdict.FAILED else ():
        click.echo(printable(problem[0].upper() + problem[1:]))
    text = "NOTHING WAS TESTED" if verdict is Verdict.NOTHING_TESTED else verdict.upper()
    if verdict is Verdict.INCOMPLETE and run.stopped_by:
        text += f", as {run.stopped_by}"
        if run.job and not run.imported:
            missing = run.planned - sum(report.counts.values()) if run.planned else "Its"
            text += f". {missing} rows have no result; `farm run --resume {run.run_id}` runs them"
    colour = {Verdict.PASSED: "green", Verdict.FAILED: "red"}.get(verdict, "yellow")
    click.secho(printable(text), fg=colour, bold=True)
