"""Faults that show when a row is put to its operator's rules, and the checks that no row tests."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from farm.authoring.calls import OperatorCall, RulesVerdict
from farm.authoring.lint_issues import LintCheck, LintIssue
from farm.authoring.samples import checks_of
from farm.cases.inputs import Input, InputFill
from farm.cases.model import Case, Kind
from farm.errors import Unsupported
from farm.formats.atb.case import AtbCase
from farm.operators.base import OPERATORS, Operator, is_customized
from farm.operators.status import Code, Ending, Stage
from farm.registry import unknown
from farm.socs import Soc
from farm.tensors.draws import Draws

_MOST_CUSTOMIZED = 1 << 20
"""Inputs with more elements than this are not built just to see which of them `customize` fills."""


def lint_rules(cases: Sequence[Case], socs: Sequence[Soc]) -> Iterator[LintIssue]:
    by_operator: dict[str, list[AtbCase]] = defaultdict(list)
    for case in cases:
        if isinstance(case, AtbCase):
            by_operator[case.op].append(case)
    for name, rows in by_operator.items():
        if kind := OPERATORS.find(name):
            yield from _lint_operator(kind, rows, socs)
        else:
            lack = unknown("operator", name, OPERATORS.names())
            yield LintIssue(rows[0], LintCheck.NO_RULES, f"only the rows' form is checked: {lack}")


def _lint_operator(
    kind: type[Operator], rows: Sequence[AtbCase], socs: Sequence[Soc]
) -> Iterator[LintIssue]:
    reached = set()
    for case in rows:
        call, verdicts = OperatorCall(kind, case.params, case.inputs, case.outputs), {}
        for soc in filter(case.applies_to, socs):
            with suppress(Unsupported):
                verdicts[soc] = call.verdict(soc, case.expected.stage)
        reached |= {v.broken for v in verdicts.values() if _ending(case, v) == case.expected}
        yield from _contradictions(case, verdicts)
        legal = next((verdict for verdict in verdicts.values() if not verdict.broken), None)
        if legal and case.expected.stage is None:
            yield from _empty_inputs(case, legal)
    if func := next((case for case in rows if case.kind is Kind.FUNC), None):
        swept = [soc for soc in socs if any(case.applies_to(soc) for case in rows)]
        for check in sorted(checks_of(kind, swept).difference(reached)):
            yield LintIssue(func, LintCheck.UNREACHED_CHECK, f"{check.ending} unless {check.rule}")


def _ending(case: AtbCase, verdict: RulesVerdict) -> Ending:
    """The rules know nothing of stage E, so there the row is believed."""
    if verdict.broken:
        return verdict.broken.ending
    stage = case.expected.stage
    return case.expected if stage is Stage.EXECUTE else Ending(stage)


def _contradictions(case: AtbCase, verdicts: Mapping[Soc, RulesVerdict]) -> Iterator[LintIssue]:
    def told(verdict: RulesVerdict) -> str:
        return " unless ".join(filter(None, [str(_ending(case, verdict)), verdict.reason]))

    endings = {_ending(case, verdict) for verdict in verdicts.values()}
    if misshapen := next(filter(None, (_misshapen(case, v) for v in verdicts.values())), None):
        yield LintIssue(case, LintCheck.OUTPUT_SHAPE, misshapen)
        if endings <= {Ending(Stage.SETUP, code) for code in Code}:
            return
    if len(endings) > 1:
        each = ", but ".join(f"{told(verdict)} on {soc}" for soc, verdict in verdicts.items())
        message = f"expects {case.expected}; the rules give {each}; write a row for each SoC"
        yield LintIssue(case, LintCheck.SPLIT_SOCS, message)
    elif endings - {case.expected}:
        message = (
            f"expects {case.expected}, but the rules give {told(next(iter(verdicts.values())))}"
        )
        yield LintIssue(case, LintCheck.EXPECTED_ERROR, message)


def _misshapen(case: AtbCase, verdict: RulesVerdict) -> str | None:
    """Many operators never check their outputs' shapes, and would write past the end."""
    if case.expected.code is Code.NO_ERROR and case.expected.reaches(Stage.EXECUTE):
        pairs = zip(case.outputs or (), verdict.inferred or (), strict=False)
        for index, (declared, due) in enumerate(pairs):
            if declared.shape != due.shape:
                return f"OutShape: output {index} is declared {declared}, but inference gives {due}"
    return None


def _empty_inputs(case: AtbCase, verdict: RulesVerdict) -> Iterator[LintIssue]:
    """One zero among other inputs, such as an offset, is taken to be meant."""
    inputs = [(i, t) for i, t in enumerate(verdict.inputs) if not (t.file or t.spec.empty)]
    faults = {index: fault for index, tensor in inputs if (fault := _degenerate(tensor))}
    if verdict.inputs and all(map(_is_zero, verdict.inputs)):
        faults = {index: "is all zeros, as every input is" for index, _ in inputs}
    if faults and verdict.operator:
        for index in sorted(faults.keys() - _mended(verdict.operator, verdict.inputs))[:1]:
            yield LintIssue(case, LintCheck.TESTS_NOTHING, f"input {index} {faults[index]}")


def _is_zero(tensor: Input) -> bool:
    drawn_zero = tensor.fill is not InputFill.ONE and tensor.low == tensor.high == 0
    return not tensor.file and (tensor.spec.empty or tensor.fill is InputFill.ZERO or drawn_zero)


def _degenerate(tensor: Input) -> str | None:
    low, high = tensor.low, tensor.high
    if tensor.fill in (InputFill.ZERO, InputFill.ONE) or low == high:
        return None
    if "int" in tensor.spec.dtype:
        if max(abs(low), abs(high)) <= 1 and tensor.spec.elements > 1:
            return f"is all zeros: integers drawn from {low:g},{high:g} truncate to 0"
    elif math.isinf(low):
        return f"is all NaN: nothing can be drawn evenly from {low:g},{high:g}"
    return None


def _mended(op: Operator, inputs: Sequence[Input]) -> set[int]:
    """Returns the inputs whose range neither the farm nor ATB's runner looks at."""
    customized = {index for index, tensor in enumerate(inputs) if is_customized(tensor)}
    small = sum(tensor.spec.elements for tensor in inputs) <= _MOST_CUSTOMIZED
    if customized and (small or type(op).customize is Operator.customize):
        customized &= op.customize(inputs, Draws()).keys()
    return customized.difference(op.improved_inputs)
