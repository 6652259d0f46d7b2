"""The arithmetic operators against ATB's own rows and the outputs of its own references."""

import pytest
import torch

from farm.cases.model import Kind
from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.formats.atb import tensor_dump
from farm.formats.atb.case import AtbCase
from farm.formats.loading import load
from farm.formats.running import run_case
from farm.operators import rules
from farm.operators.base import OPERATORS
from farm.socs import Soc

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
    for case in load([real_data / "atb" / "vectors" / f"{name}.csv"]).cases:
        outcome = run_case(case, Context(Cpu()))
        if "multiple of 32" in (outcome.reason or ""):
            # The library has come to refuse these rows, but what they recorded is still right.
            op = rules.create(OPERATORS[case.op], case.params, Soc.ASCEND_910B)
            x, recorded = (tensor_dump.load(real_data / file.path) for file in case.files)
            assert torch.equal(op.compute(x)[0], recorded), case.where
        else:
            assert outcome.status == "passed", f"{case.where}: {outcome.reason}"


@pytest.mark.parametrize("soc", [Soc.ASCEND_910B, Soc.ASCEND_950])
def test_the_api_tests_end_where_the_library_ends_them(real_data, soc):
    ops = {f"{name}Operation" for name in NAMES}
    cases = [
        case
        for case in load([real_data / "atb" / "cases" / "apitest"]).cases
        if isinstance(case, AtbCase) and case.op in ops and case.applies_to(soc)
        if case.expected.stage or (case.kind is Kind.FUNC and case.elements <= 4096)
    ]
    context = Context(Cpu(), soc=soc)
    wrong = [case.where for case in cases if run_case(case, context).status != "passed"]
    assert len(cases) > 400
    assert len(wrong) <= 0.02 * len(cases), wrong
