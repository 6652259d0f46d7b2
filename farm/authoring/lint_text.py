"""Faults that show in rows as they are written, whatever their operators' rules."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from farm.authoring.lint_issues import LintCheck, LintIssue
from farm.cases.model import Case, InvalidCase, Kind
from farm.formats.atb.case import AtbCase
from farm.socs import Soc

_INPUT_LISTS = ("InDType", "InFormat", "InShape", "DataGenType", "DataGenRange", "InTensorFile")
_OUTPUT_LISTS = ("OutDType", "OutFormat", "OutShape")


def lint_text(cases: Sequence[Case]) -> Iterator[LintIssue]:
    for case in cases:
        if isinstance(case, InvalidCase):
            yield LintIssue(case, LintCheck.MALFORMED, case.problem)
        yield from (LintIssue(case, LintCheck.STRAY_TEXT, warning) for warning in case.warnings)
        if isinstance(case, AtbCase):
            yield from _surplus(case)
            yield from _strays(case)
    readable = [case for case in cases if not isinstance(case, InvalidCase)]
    combined = set(filter(_is_combined, {case.source.path for case in readable}))
    yield from _duplicates(readable, combined)
    with_func = {case.source.path for case in readable if case.kind is Kind.FUNC} - combined
    for case in readable:
        if case.kind is Kind.PERF and case.source.path in with_func:
            message = "a perf row among func rows; `farm split` separates them"
            yield LintIssue(case, LintCheck.PERF_AMONG_FUNC, message)


def _surplus(case: AtbCase) -> Iterator[LintIssue]:
    sides = (("InNum", case.inputs, _INPUT_LISTS), ("OutNum", case.outputs, _OUTPUT_LISTS))
    for counter, tensors, columns in sides:
        lengths = {column: case.cell(column).rstrip("; \t").count(";") + 1 for column in columns}
        longer = [f"{name} has {n} items" for name, n in lengths.items() if n > len(tensors or ())]
        if tensors and longer:
            message = f"{counter} is {len(tensors)}, but {', '.join(longer)}; the rest is ignored"
            yield LintIssue(case, LintCheck.SURPLUS_ITEMS, message)


def _strays(case: AtbCase) -> Iterator[LintIssue]:
    model = case.cell("FromModel")
    if model in ("Function", "Performance", "Generalization"):
        yield LintIssue(case, LintCheck.STRAY_TEXT, f"FromModel: {model} belongs in TestType")
    if ";" in case.cell("SocVersion"):
        message = "SocVersion: ATB's runner skips this row; separate the SoCs with a comma"
        yield LintIssue(case, LintCheck.STRAY_TEXT, message)


def _is_combined(path: str) -> bool:
    """`x_test.csv` beside `x_func.csv` and `x_perf.csv` is meant to hold the rows of both."""
    stem = path.removesuffix("_test.csv")
    return stem != path and all(Path(f"{stem}_{kind}.csv").exists() for kind in Kind)


def _duplicates(cases: Sequence[Case], combined: set[str]) -> Iterator[LintIssue]:
    firsts: dict[tuple[str, str], dict[Soc, Case]] = defaultdict(dict)
    for case in cases:
        by_soc = firsts[case.case_id, case.source.path if case.source.path in combined else ""]
        earlier = [by_soc.setdefault(soc, case) for soc in Soc if case.applies_to(soc)]
        # A row that adds a SoC is not redundant.
        if earlier and not any(other is case for other in earlier):
            first = earlier[0]
            is_plain = first.source == case.source and not first.part
            place = f"line {first.line}" if is_plain else first.row_id
            yield LintIssue(case, LintCheck.DUPLICATE, f"computes the same as {place}")
