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
from tests.support.moving import atb_cases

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


@pytest.mark.parametrize("soc", [Soc.ASCEND_910B, Soc.ASCEND_950])
def test_the_api_tests_end_where_the_library_ends_them(real_data, soc):
    cases = [
        case
        for case in atb_cases(real_data, "cases", "apitest")
        if isinstance(case, AtbCase) and case.op in OPS and case.applies_to(soc)
        if not case.expected.reaches(Stage.EXECUTE) or is_quick(case)
    ]
    context = Context(Cpu(), soc=soc)
    wrong = [case.where for case in cases if run_case(case, context).status == "failed"]
    assert len(cases) > 400
    assert len(wrong) <= 0.02 * len(cases), wrong
