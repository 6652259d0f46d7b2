"""The bytes and the operations that a timed case is charged with."""

from dataclasses import replace

import pytest
import torch

from farm.authoring.samples import SMALL, samples
from farm.cases.model import Kind
from farm.formats.ttk.case import as_perf
from farm.formats.ttk.row import declared_bytes
from farm.operators.base import OPERATORS, Collective, is_customized
from farm.peaks import Cost
from farm.socs import DEFAULT_SOC
from farm.tensors.draws import Draws
from farm.tensors.dtypes import cast, torch_dtype, total_bytes
from tests.support import atk, ttk
from tests.support.rows import add_row, row, run_row

BRIEF = {"budget_s": 1e-6}
PERF = {"TestType": "Performance"}
CACHE = "8,16,2,32"


def zeros(spec):
    return cast(torch.zeros(spec.shape), torch_dtype(spec.dtype))


def customized(op, params, shapes, dtypes):
    kinds = ";".join(["customize"] * (shapes.count(";") + 1))
    return row(op, params, shapes, dtypes, DataGenType=kinds, **PERF)


@pytest.mark.parametrize(
    ("cells", "bytes_moved", "flops"),
    [
        (add_row(**PERF), 3 * 1024 * 2, 1024),
        (row("Softmax", {"axes": [-1]}, "4,8", **PERF), 2 * 32 * 2, None),
        (row("Linear", {"hasBias": False}, "4,32;8,32", **PERF), (128 + 256 + 32) * 2, 2048),
        (
            row("Linear", {"hasBias": False, "transposeA": True}, "32,4;8,32", **PERF),
            (128 + 256 + 32) * 2,
            2048,
        ),
        # Four of a thousand rows are read, and four tokens are written to each cache.
        (customized("Gather", {"axis": 0}, "1000,8;4", "float16;int32"), 2 * 64 + 16, None),
        (
            customized(
                "ReshapeAndCache", {}, f"4,2,32;4,2,32;{CACHE};{CACHE};4", "float16;" * 4 + "int32"
            ),
            4 * 256 * 2 + 16,
            None,
        ),
        # Two sequences of 8 tokens, with 4 heads of 32. The causal mask leaves 36 of 64 pairs.
        (
            customized(
                "SelfAttention",
                {"headNum": 4, "kvHeadNum": 2, "calcType": 3, "maskType": 1},
                "16,4,32;16,2,32;16,2,32;8,8;2",
                "float16;" * 4 + "int32",
            ),
            (2 * 2048 + 2 * 1024) * 2,
            2 * 36 * 4 * (2 * 2 * 32),
        ),
    ],
)
def test_an_atb_row(cells, bytes_moved, flops):
    outcome = run_row(cells, timing=BRIEF)
    assert outcome.cost, outcome.reason
    assert (outcome.cost.bytes_moved, outcome.cost.flops) == (bytes_moved, flops)


def test_a_func_row_has_none():
    assert run_row(add_row()).cost is None


@pytest.mark.parametrize(
    ("cells", "bytes_moved", "flops"),
    [
        (ttk.e2e("torch.add"), 3 * 128, 32),
        (ttk.e2e("torch.Tensor.add_"), 3 * 128, 32),
        (ttk.e2e("torch.matmul", "((4,8),(8,2))"), (32 + 16 + 8) * 4, 128),
        (ttk.e2e("torch.nn.functional.linear", "((3,4,8),(2,8))"), (96 + 16 + 24) * 4, 384),
        (ttk.e2e("torch.t", "((4,8),)"), 0, None),
        (ttk.e2e("torch.zeros_like", "((4,8),)"), 128, None),
        (
            ttk.e2e(
                "torch.nn.functional.embedding",
                "((4,),(100,8))",
                "('int64','float32')",
                input_data_ranges="((0,99),(-1,1))",
            ),
            32 + 2 * 128,
            None,
        ),
        # This one needs its values, so its whole input and its output count.
        (ttk.e2e("torch.nonzero", "((4,),)", input_data_ranges="((1,2),)"), 16 + 32, None),
    ],
)
def test_a_ttk_row(cells, bytes_moved, flops):
    outcome = ttk.run_case(as_perf(ttk.to_case(cells)), timing=BRIEF)
    assert outcome.cost, outcome.reason
    assert (outcome.cost.bytes_moved, outcome.cost.flops) == (bytes_moved, flops)


def test_an_atk_case():
    given = atk.case("Matmul", "torch.matmul", atk.tensor((4, 8)), atk.tensor((8, 2)))
    outcome = ttk.run_case(replace(atk.to_case(given), kind=Kind.PERF), timing=BRIEF)
    assert outcome.cost == Cost((32 + 16 + 8) * 4, 128, "float32")


@pytest.mark.parametrize(
    ("outputs", "expected"), [("((4,8),)", 130), ("ELEWISE", 130), ("REDUCE", 66), ("(None,)", 66)]
)
def test_a_row_that_ttk_runs(outputs, expected):
    assert declared_bytes(ttk.to_case(ttk.kernel(output_shapes=outputs))) == expected


@pytest.mark.parametrize(
    "name", [name for name in OPERATORS.names() if not issubclass(OPERATORS[name], Collective)]
)
def test_no_example_of_an_operator_moves_more_than_its_tensors_hold(name):
    calls = {call.name: call for call in samples(OPERATORS[name], *SMALL, [DEFAULT_SOC])[::-1]}
    counted = 0
    for call in calls.values():
        if (verdict := call.verdict(DEFAULT_SOC)).broken:
            continue
        op = verdict.operator
        wanted = any(map(is_customized, verdict.inputs))
        made = op.customize(verdict.inputs, Draws(0, name, 0)) if wanted else {}
        inputs = [made.get(index, zeros(each.spec)) for index, each in enumerate(verdict.inputs)]
        outputs = list(map(zeros, verdict.inferred))
        outputs = outputs or [inputs[index] for index in op.updates]
        assert 0 < op.bytes_moved(inputs, outputs) <= total_bytes(*inputs, *outputs), call.name
        assert op.flops(inputs, outputs) != 0, call.name
        counted += 1
    assert counted or all(call.verdict(DEFAULT_SOC).broken for call in calls.values())
