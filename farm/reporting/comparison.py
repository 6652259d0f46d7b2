"""A comparison of two builds or two runs: for a terminal, a pull request and a CI server."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from farm.analysis.changes import ChangeKind, movement
from farm.analysis.diff import Diff, Move
from farm.files.escaping import printable
from farm.measures import MEASURES
from farm.outcome import BLAMED
from farm.reporting import files, junit
from farm.reporting.markdown_text import code, table
from farm.reporting.records import dump_csv, to_json
from farm.reporting.terminal import print_json, print_records, print_table
from farm.reporting.wording import counted
from farm.store.experiments import AbRecord, CaseComparison, PairVerdict
from farm.store.runs import Run
from farm.versions import short

_HEADLINES = {
    PairVerdict.WORSE: "❌ worse",
    PairVerdict.INCONCLUSIVE: "⚠️ inconclusive",
    PairVerdict.BETTER: "✅ better",
    PairVerdict.SAME: "✅ the same",
}
_FIELDS = list(CaseComparison.model_fields)
_OF_A_CASE = ("case_name", "op", "case_id", "target_soc")
_OF_A_MOVE = {
    Move.NOT_COMPARED: PairVerdict.INCONCLUSIVE,
    **dict.fromkeys((Move.FIXED, Move.MORE_ACCURATE, Move.FASTER), PairVerdict.BETTER),
}
_MOST_UNCHANGED = 20
"""The most latencies that a terminal shows although they are the same."""


def check(path: Path) -> None:
    files.check(path, _WRITERS)


def write(record: AbRecord, path: Path) -> None:
    with files.writing(path) as draft:
        _WRITERS[path.suffix.lower()](record, draft)


def of_diff(diff: Diff, first: Run, second: Run) -> AbRecord:
    """Gives the difference between two runs the form of a comparison of two builds."""
    cases = [
        CaseComparison(
            **{name: vars(each)[name] for name in (*_OF_A_CASE, "before", "after", "unit")},
            kind=ChangeKind.of(next((m for m in MEASURES.values() if m.unit == each.unit), None)),
            verdict=PairVerdict.WORSE
            if each.worse
            else _OF_A_MOVE.get(each.change, PairVerdict.SAME),
            change=movement(each.before, each.after, each.unit),
            note=each.why,
        )
        for each in diff.differences
    ]
    cases += [
        CaseComparison(
            **{name: row[name] for name in _OF_A_CASE},
            kind=ChangeKind.STATUS,
            verdict=PairVerdict.SAME,
            after=row["status"],
        )
        for row in diff.unchanged
    ]
    return AbRecord(
        id=f"{first.run_id}..{second.run_id}",
        track=second.track,
        started_at=second.started_at,
        verdict=PairVerdict.of_all(cases, doubtful=bool(diff.doubts)),
        a=first.run_id,
        b=second.run_id,
        cases=cases,
        notes=diff.doubts,
    )


def print_comparison(record: AbRecord, output_format: str) -> None:
    if output_format == "json":
        print_json(record.model_dump())
    elif output_format == "csv":
        print_records([each.model_dump() for each in record.cases], "csv", _FIELDS)
    else:
        unchanged = [each for each in _with(record, PairVerdict.SAME) if each.ratio]
        shown = [each for each in record.cases if each.verdict is not PairVerdict.SAME]
        if rows := [each.model_dump() for each in (*shown, *unchanged[:_MOST_UNCHANGED])]:
            columns = ["verdict", "kind", "case_name", "op", "target_soc", "change"]
            print_table(rows, columns + ["note"] * any(row["note"] for row in rows))
    ending = f"{record.verdict.upper()}: {short(record.b)} against {short(record.a)}"
    for line in (*record.notes, totals(record), ending):
        click.echo(printable(line), err=output_format != "table")


def _with(record: AbRecord, verdict: PairVerdict) -> list[CaseComparison]:
    return [each for each in record.cases if each.verdict is verdict]


def totals(record: AbRecord) -> str:
    """Counts each row once, under its worst verdict."""
    order = list(PairVerdict)
    best_first = sorted(record.cases, key=lambda each: -order.index(each.verdict))
    rows = {(each.row_id or each.case_id, each.target_soc): each.verdict for each in best_first}
    counts = Counter(rows.values())
    parts = [f"{counts[verdict]:,} {verdict}" for verdict in order if counts[verdict]]
    text = f"{counted(len(rows), 'row')}: {', '.join(parts)}." if rows else "No row is listed."
    failing = [each for each in _with(record, PairVerdict.SAME) if each.kind == "status"]
    if count := sum(each.after in BLAMED for each in failing):
        text += f" {count:,} of them failed as before, or as a known failure."
    return text + f" {record.not_run:,} more ran on neither build." * bool(record.not_run)


def _comment(record: AbRecord) -> Iterator[str]:
    yield f"## npu-farm: {_HEADLINES[record.verdict]}\n"
    yield f"{code(short(record.b))} against {code(short(record.a))}. {totals(record)}\n"
    yield from (f"{code(note)}\n" for note in record.notes)
    for verdict in (PairVerdict.WORSE, PairVerdict.INCONCLUSIVE, PairVerdict.BETTER):
        rows = [
            (each.kind, *map(code, (each.case_name, each.target_soc, each.change, each.note)))
            for each in _with(record, verdict)
        ]
        yield from table(verdict.title(), ("Kind", "Case", "SoC", "Change", "Note"), rows)


def _write_comment(record: AbRecord, path: Path) -> None:
    path.write_text("\n".join(_comment(record)), encoding="utf-8", errors="replace")


def _write_junit(record: AbRecord, path: Path) -> None:
    root = junit.add(None, "testsuites", name=f"npu-farm {record.b} against {record.a}")
    suites = defaultdict(list)
    for case in record.cases:
        suites[f"{case.target_soc}.{case.op}"].append(case)
    tags = {PairVerdict.WORSE: "failure", PairVerdict.INCONCLUSIVE: "error"}
    for name, cases in suites.items():
        suite = junit.add(root, "testsuite", name=name)
        titles = junit.numbered(f"{case.case_name} ({case.kind})" for case in cases)
        for title, case in zip(titles, cases, strict=True):
            test = junit.add(suite, "testcase", classname=name, name=title)
            if tag := tags.get(case.verdict):
                message = "; ".join(filter(None, [case.change, case.note]))
                junit.add(test, tag, message=message, type=case.verdict)
    # The verdict may rest on no case, and a CI server must show it all the same.
    suite = junit.add(root, "testsuite", name="farm")
    test = junit.add(suite, "testcase", classname="farm", name="comparison")
    if record.verdict in tags and not _with(record, record.verdict):
        junit.add(test, "error", message=" ".join(record.notes), type=record.verdict)
    junit.save(root, path)


def _write_json(record: AbRecord, path: Path) -> None:
    path.write_text(to_json(record.model_dump(), indent=1), encoding="utf-8", errors="replace")


def _write_csv(record: AbRecord, path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        dump_csv((each.model_dump() for each in record.cases), _FIELDS, file)


_WRITERS = {".md": _write_comment, ".xml": _write_junit, ".json": _write_json, ".csv": _write_csv}
