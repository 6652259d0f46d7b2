"""A summary for a pull request: the verdict, then what got worse."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from farm.analysis.regressions import read_changes, up_to
from farm.analysis.report import Report, Verdict
from farm.files.escaping import printable
from farm.outcome import Status
from farm.reporting.wording import caveats, counted, movement, percent, place

_ROWS = 20
_CELL_CHARACTERS = 160
"""With `_ROWS`, this keeps a summary short enough for a comment."""


def write(report: Report, path: Path) -> None:
    path.write_text("\n".join(_lines(report)), encoding="utf-8", errors="replace")


def _lines(report: Report) -> Iterator[str]:
    store, run = report.store, report.run
    regressions = read_changes(store, up_to(store, run)).open
    regressions.sort(key=lambda change: change.run_id != run.run_id)
    yield f"## npu-farm: {_verdict(report, len(regressions))}\n"
    facts = {"run": run.run_id, "track": run.track, "provider": run.provider}
    facts |= {"device": run.device or "", "commit": run.labels.get("commit", "")}
    yield ", ".join(f"{name} {_code(text)}" for name, text in facts.items() if text) + "\n"
    if run.stopped_by:
        yield f"Stopped early: {_code(run.stopped_by)}\n"
    yield ", ".join(f"**{n:,}** {status}" for status, n in report.counts.items() if n) + "\n"
    yield from (f"{caveat}.\n" for caveat in caveats(report))
    yield from _table(
        "Open regressions",
        ("Kind", "Case", "SoC", "Change", "Since", "Suspect"),
        [
            (
                change.kind,
                _code(change.case_name),
                _code(place(change)),
                movement(change),
                "this run" if change.run_id == run.run_id else f"{change.started_at:%Y-%m-%d}",
                _code("; ".join(change.suspects)),
            )
            for change in regressions
        ],
    )
    for title, failures in (
        ("Not passing", report.failures),
        ("Known failures", report.known_failures),
    ):
        yield from _table(
            title,
            ("Status", "Case", "Row", "Reason"),
            [
                (
                    row["status"],
                    _code(row["case_name"]),
                    _code(row["row_id"]),
                    _code(row["known_failure"] or row["reason"]),
                )
                for row in failures
            ],
        )
    yield from _table(
        "Speedups",
        ("Operator", "SoC", "Baseline", "Cases", "Geometric mean"),
        [
            (*map(_code, (s.op, s.soc, s.baseline)), f"{s.cases:,}", f"{s.geomean:.2f}x")
            for s in sorted(report.speedups, key=lambda speedup: speedup.geomean)
        ],
    )
    yield from _table(
        "Pass rates",
        ("Operator", "SoC", "Passed", "Rate", "Passed, judged by rules", "Self-checked"),
        [
            (
                _code(rate.name),
                _code(place(rate)),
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
    return f"❌ {', '.join(map(_code, report.problems))}{also}"


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield f"### {title}\n"
        for row in (headings, ["---"] * len(headings), *rows[:_ROWS]):
            yield f"| {' | '.join(row)} |"
        yield f"\nAnd {len(rows) - _ROWS:,} more.\n" if len(rows) > _ROWS else ""


def _code(text: str | None) -> str:
    """Returns users' text as a code span, where it can be no link, image, mention or HTML."""
    text = " ".join(printable(text or "").split())
    if len(text) > _CELL_CHARACTERS:
        text = f"{text[:_CELL_CHARACTERS]}…"
    # A bar ends a table's cell even inside a span. Parsers differ on a backslash before one.
    text = text.replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else text and f"`{text}`"
