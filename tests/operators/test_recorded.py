"""The arithmetic operators against ATB's own rows and the outputs of its own references."""

import pytest
import torch

from farm.cases.model import Kind
from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.formats.atb import tensor_dump
from farm.formats.atb.case import AtbCase
from farm.formats.running import run_case
from farm.operators import rules
from farm.operators.base import OPERATORS
from farm.socs import Soc
from tests.support.recorded import at, atb_cases, not_passed

NAMES = (
    "Activation",
    "CohereLayerNorm",
    "Concat",
    "DynamicNTK",
    "Elewise",
    "FastSoftMax",
    "FastSoftMaxGrad",
    "GroupedMatmulInplaceAdd",
    "LayerNorm",
    "Linear",
    "RmsNorm",
    "RmsNormBackward",
    "Rope",
    "RopeGrad",
    "Softmax",
    "StridedBatchMatmul",
    "SwigluQuant",
    "Transpose",
)


@pytest.mark.parametrize("name", NAMES)
def test_recorded_outputs(real_data, name):
    cases = atb_cases(real_data, "vectors", f"{name}.csv")
    assert cases
    for case in cases:
        outcome = run_case(case, Context(Cpu()))
        if "multiple of 32" in (outcome.reason or ""):
            # The library has come to refuse these rows, but what they recorded is still right.
            op = rules.create(OPERATORS[case.op], case.params, Soc.ASCEND_910B)
            x, recorded = (tensor_dump.load(real_data / file.path) for file in case.files)
            assert torch.equal(op.compute(x)[0], recorded), case.where
        else:
            assert outcome.status == "passed", f"{case.where}: {outcome.reason}"


@pytest.mark.parametrize(
    ("soc", "exceptions"),
    [
        (Soc.ASCEND_910B, {}),
        (
            Soc.ASCEND_950,
            # The rules refuse these activations on a 950, and the rows expect them to run.
            at("activation.csv", [15, 16, 17, 20], "failed", "C:ERROR_INVALID_PARAM")
            # The rules refuse it sooner than the row expects.
            | at("elewise.csv", [338], "failed", "I:ERROR_INVALID_TENSOR_DIM_NUM")
            # The rules accept what the row expects to be refused.
            | at("linear.csv", [514], "failed", "I:NO_ERROR"),
        ),
    ],
)
def test_the_api_tests_end_where_the_library_ends_them(real_data, soc, exceptions):
    ops = {f"{name}Operation" for name in NAMES}
    cases = [
        case
        for case in atb_cases(real_data, "cases", "apitest")
        if isinstance(case, AtbCase) and case.op in ops and case.applies_to(soc)
        if case.expected.stage or (case.kind is Kind.FUNC and case.elements <= 4096)
    ]
    assert len(cases) > 400
    assert not_passed(cases, soc) == exceptions
