"""A summary for a pull request: the verdict, then what got worse."""

from collections.abc import Iterator
from pathlib import Path

from farm.analysis.regressions import read_changes, up_to
from farm.analysis.report import Report, Verdict
from farm.outcome import Status
from farm.reporting.markdown_text import code, table
from farm.reporting.wording import caveats, counted, movement, percent, place


def write(report: Report, path: Path) -> None:
    path.write_text("\n".join(_lines(report)), encoding="utf-8", errors="replace")


def _lines(report: Report) -> Iterator[str]:
    store, run = report.store, report.run
    regressions = read_changes(store, up_to(store, run)).open
    regressions.sort(key=lambda change: change.run_id != run.run_id)
    yield f"## npu-farm: {_verdict(report, len(regressions))}\n"
    facts = {"run": run.run_id, "track": run.track, "provider": run.provider}
    facts |= {"device": run.device or "", "commit": run.labels.get("commit", "")}
    yield ", ".join(f"{name} {code(text)}" for name, text in facts.items() if text) + "\n"
    if run.stopped_by:
        yield f"Stopped early: {code(run.stopped_by)}\n"
    yield ", ".join(f"**{n:,}** {status}" for status, n in report.counts.items() if n) + "\n"
    yield from (f"{caveat}.\n" for caveat in caveats(report))
    yield from table(
        "Open regressions",
        ("Kind", "Case", "SoC", "Change", "Since", "Suspect"),
        [
            (
                change.kind,
                code(change.case_name),
                code(place(change)),
                movement(change),
                "this run" if change.run_id == run.run_id else f"{change.started_at:%Y-%m-%d}",
                code("; ".join(change.suspects)),
            )
            for change in regressions
        ],
    )
    for title, failures in (
        ("Not passing", report.failures),
        ("Known failures", report.known_failures),
    ):
        yield from table(
            title,
            ("Status", "Case", "Row", "Reason"),
            [
                (
                    row["status"],
                    code(row["case_name"]),
                    code(row["row_id"]),
                    code(row["known_failure"] or row["reason"]),
                )
                for row in failures
            ],
        )
    yield from table(
        "Speedups",
        ("Operator", "SoC", "Baseline", "Cases", "Geometric mean"),
        [
            (*map(code, (s.op, s.soc, s.baseline)), f"{s.cases:,}", f"{s.geomean:.2f}x")
            for s in sorted(report.speedups, key=lambda speedup: speedup.geomean)
        ],
    )
    yield from table(
        "Pass rates",
        ("Operator", "SoC", "Passed", "Rate", "Passed, judged by rules", "Self-checked"),
        [
            (
                code(rate.name),
                code(place(rate)),
                f"{rate.passed:,} of {rate.tested:,}",
                percent(rate.pass_rate),
                f"{rate.rules_passed:,} of {rate.rules_tested:,}" if rate.rules_tested else "",
                f"{rate.self_checked:,}" if rate.self_checked else "",
            )
            for rate in sorted(report.pass_rates["op"], key=lambda rate: rate.passed - rate.tested)
            if rate.tested or rate.rules_tested or rate.self_checked
        ],
    )


def _verdict(report: Report, regressions: int) -> str:
    also = f"; ⚠️ {counted(regressions, 'open regression')}" if regressions else ""
    if report.verdict is Verdict.PASSED:
        return f"✅ {counted(report.counts[Status.PASSED], 'row')} passed{also}"
    return f"❌ {', '.join(map(code, report.problems))}{also}"
