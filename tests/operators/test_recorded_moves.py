"""The operators that move, route, sample and attend, against ATB's own rows and recordings."""

import pytest
import torch

from farm.cases.model import Kind
from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.formats.atb import tensor_dump
from farm.formats.atb.case import AtbCase
from farm.formats.running import run_case
from farm.operators.base import OPERATORS
from farm.operators.status import Stage
from farm.socs import Soc
from tests.operators.test_recorded import NAMES as ARITHMETIC
from tests.support.recorded import at, atb_cases, not_passed

OPS = set(OPERATORS.names()) - {f"{name}Operation" for name in ARITHMETIC}


def test_recorded_outputs(real_data):
    cases = [case for case in atb_cases(real_data, "vectors") if case.op in OPS]
    assert len(cases) > 150
    for case in cases:
        outcome = run_case(case, Context(Cpu()))
        if case.op == "SetValueOperation" and len(case.shapes[0]) == 2:
            # ATB's reference writes nothing to a matrix, so what it recorded is the input.
            before, after = case.inputs[0].file, case.output_files[0]
            assert torch.equal(*(tensor_dump.load(real_data / f.path) for f in (before, after)))
            assert outcome.status == "failed"
        elif outcome.judged_by == "rules":
            # A few IndexAdd rows are marked NO_ERROR with dtypes or formats that ATB does not list.
            assert case.op == "IndexAddOperation"
            assert outcome.actual_error == "I:ERROR_INVALID_TENSOR_INI_MATCH"
        else:
            assert outcome.status == "passed", f"{case.where}: {outcome.reason}"


def is_quick(case):
    return case.ranks == 1 and case.kind is Kind.FUNC and case.elements <= 1 << 16


@pytest.mark.parametrize(
    ("soc", "exceptions"),
    [
        # The farm has no LinearParallel over experts, or quantised per token.
        (Soc.ASCEND_910B, at("linear_parallel.csv", range(93, 105), "unsupported", None)),
        (
            Soc.ASCEND_950,
            # The rules refuse `prod` on a 950, before the dtype that the row is about.
            at("all_reduce.csv", [57], "failed", "C:ERROR_INVALID_PARAM")
            # The rules accept parameters that the rows expect to be refused.
            | at("reshape_and_cache.csv", [53, 54, 55, 56], "failed", "C:NO_ERROR"),
        ),
    ],
)
def test_the_api_tests_end_where_the_library_ends_them(real_data, soc, exceptions):
    cases = [
        case
        for case in atb_cases(real_data, "cases", "apitest")
        if isinstance(case, AtbCase) and case.op in OPS and case.applies_to(soc)
        if not case.expected.reaches(Stage.EXECUTE) or is_quick(case)
    ]
    assert len(cases) > 400
    assert not_passed(cases, soc) == exceptions
