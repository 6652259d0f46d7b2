"""Each row must make the very call that a person would write."""

import pytest
import torch
import torch.nn.functional as F

from farm.tensors.results import flattened
from tests.support.ttk import e2e, run_row, tensors_of

ONE, TWO, THREE = "((4,6),)", "((4,6),(4,6))", "((4,6),(4,6),(4,6))"
IMAGE = "((1,2,6,6),)"
CALLS = [
    ("torch.add", TWO, {"alpha": "1/3"}, lambda a, b: torch.add(a, b, alpha=1 / 3)),
    ("torch.add", ONE, {"other": 5, "alpha": 2}, lambda a: a + 10),
    ("torch.pow", ONE, {"input": 2}, lambda a: 2**a),
    ("torch.div", TWO, {"rounding_mode": "floor"}, lambda a, b: a // b),
    ("torch.sum", ONE, {}, torch.sum),
    ("torch.sum", ONE, {"dim": 1, "keepdim": "True"}, lambda a: a.sum(1, True)),
    ("torch.sum", ONE, {"dim": [0, 1], "dtype": "fp64"}, lambda a: a.double().sum()),
    ("torch.max", ONE, {"dim": 1.0}, lambda a: a.max(1)),
    ("torch.max", TWO, {}, torch.maximum),
    ("torch.clamp", ONE, {"min": "None", "max": 1}, lambda a: a.clamp(max=1)),
    ("torch.clamp", "((4,6),None,(6,))", {}, torch.minimum),
    ("torch.cat", "(((2,3),(2,5)),)", {"dim": -1}, lambda a, b: torch.cat([a, b], 1)),
    ("torch.stack", "(((2,3),),)", {}, lambda a: a[None]),
    (
        "torch.split",
        ONE,
        {"split_size_or_sections": [2, 4], "dim": 1},
        lambda a: a.split([2, 4], 1),
    ),
    ("torch.einsum", TWO, {"equation": "ij,kj->ik"}, lambda a, b: torch.einsum("ij,kj->ik", a, b)),
    ("torch.norm", ONE, {"p": 1, "dim": 0}, lambda a: a.abs().sum(0)),
    ("torch.unique", ONE, {"return_counts": True}, lambda a: a.unique(return_counts=True)),
    ("torch.equal", TWO, {}, lambda a, b: False),
    (
        "torch.full",
        "()",
        {"size": 3, "fill_value": 2, "dtype": "torch.int8"},
        lambda: torch.full((3,), 2).char(),
    ),
    ("torch.arange", "", {"start": 1, "end": 9, "step": 2}, lambda: torch.arange(1, 9, 2)),
    ("torch.zeros_like", ONE, {"device": "npu"}, torch.zeros_like),
    ("torch.linalg.vector_norm", ONE, {"ord": "inf"}, lambda a: a.abs().max()),
    ("torch.special.expit", ONE, {}, torch.sigmoid),
    ("torch.Tensor.view", ONE, {"shape": [2, -1]}, lambda a: a.view(2, 12)),
    ("torch.Tensor.to", ONE, {"dtype": "bfloat16"}, lambda a: a.bfloat16()),
    ("torch.Tensor.half", ONE, {}, lambda a: a.half()),
    ("torch.Tensor.__rsub__", TWO, {}, lambda a, b: b - a),
    ("torch.Tensor.addcmul_", THREE, {"value": 2}, lambda a, b, c: torch.addcmul(a, b, c, value=2)),
    ("torch._foreach_add_", "(((3,),(5,)),)", {"scalar": 2}, lambda a, b: [a + 2, b + 2]),
    (
        "torch.ops.aten.mse_loss",
        TWO,
        {"reduction": "sum"},
        lambda a, b: F.mse_loss(a, b, reduction="sum"),
    ),
    ("torch.nn.functional.mse_loss", TWO, {"reduction": "none"}, lambda a, b: (a - b) ** 2),
    (
        "torch.nn.functional.gelu",
        ONE,
        {"approximate": "tanh"},
        lambda a: F.gelu(a, approximate="tanh"),
    ),
    ("torch.nn.functional.logsigmoid", ONE, {}, F.logsigmoid),
    ("torch.nn.functional.max_pool2d", IMAGE, {"kernel_size": 2}, lambda a: F.max_pool2d(a, 2)),
    (
        "torch.nn.functional.interpolate",
        IMAGE,
        {"scale_factor": 1.5},
        lambda a: F.interpolate(a, 9),
    ),
    (
        "torch.nn.functional.layer_norm",
        "((4,6),None,(6,))",
        {"normalized_shape": 6},
        lambda a, b: F.layer_norm(a, [6], bias=b),
    ),
    (
        "torch.nn.functional.conv2d",
        "((1,2,6,6),(3,2,3,3))",
        {"stride": 2},
        lambda a, w: F.conv2d(a, w, stride=2),
    ),
    (
        "torch.nn.functional.conv2d",
        "((1,2,6,6),(3,2,3,3),None)",
        {"padding": "same"},
        lambda a, w: F.conv2d(a, w, padding=1),
    ),
    ("torch.mul.backward", TWO, {}, lambda a, b: [a * b, b, a]),
]


@pytest.mark.parametrize(
    ("api", "shapes", "attributes", "by_hand"), CALLS, ids=[c[0] for c in CALLS]
)
def test_slots_and_attributes_reach_their_parameters(api, shapes, attributes, by_hand):
    outcome, tensors = tensors_of(e2e(api, shapes, attributes=repr(attributes)))
    assert outcome.status == "passed"
    assert "not passed" not in str(outcome.details)
    torch.testing.assert_close(tensors["output"], flattened(by_hand(*tensors["input"])))


def test_self_comes_first_in_a_method():
    row = e2e("torch.Tensor.where", THREE, "('float32','bool','float32')")
    _, tensors = tensors_of(row)
    a, condition, b = tensors["input"]
    assert torch.equal(tensors["output"][0], torch.where(condition, a, b))


@pytest.mark.parametrize("api", ["torch.sort", "torch.ops.aten.sort"])
def test_output_slots_are_passed_as_out_and_start_as_ones(api):
    row = e2e(api, THREE, "('float32','float32','int64')", output_tensor_indexes="(1,2)")
    outcome, tensors = tensors_of(row)
    x, *outs = tensors["input"]
    assert outcome.status == "passed"
    assert all(bool((out == 1).all()) for out in outs)
    torch.testing.assert_close(tensors["output"], list(x.sort()))


def test_an_output_slot_that_the_api_does_not_take_is_only_a_declaration():
    _, tensors = tensors_of(e2e("torch.nn.functional.relu", TWO, output_tensor_indexes="(1,)"))
    assert torch.equal(tensors["output"][0], tensors["input"][0].relu())


def test_inputs_declared_as_mutated_are_further_outputs():
    row = e2e(
        "torch.nn.functional.batch_norm",
        "((4,6),(6,),(6,))",
        attributes="{'training': True, 'momentum': 1.0}",
    )
    assert run_row(row).status == "passed"
    _, tensors = tensors_of(row | {"inplace_input_indexes": "(1,2)"})
    x = tensors["input"][0]
    torch.testing.assert_close(tensors["output"][1:], [x.mean(0), x.var(0)])


def test_an_attribute_that_names_a_tensor_fixes_its_contents():
    attributes = "{'dim': 0, 'index': [3, 0, 3], 'input': 7}"
    row = e2e("torch.index_select", "((4,6),(3,))", "('float16','int64')", attributes=attributes)
    _, tensors = tensors_of(row)
    assert tensors["input"][1].tolist() == [3, 0, 3]
    assert tensors["output"][0].tolist() == [[7] * 6] * 3


def test_an_unknown_attribute_is_withheld_with_a_note():
    outcome = run_row(e2e("torch.add", attributes="{'comment': 2, 'CubeMathType': 1}"))
    assert outcome.status == "passed"
    assert outcome.details == {"notes": ["torch.add has no parameter comment: not passed"]}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (e2e("torch.abs", TWO), "tensor_view_shapes: torch.abs has no parameter for slot 1"),
        (e2e("torch.add", attributes="{'alhpa': 2}"), "no parameter alhpa; did you mean alpha?"),
        (e2e("torch.sum", ONE, attributes="{'dim': 0, 'keep_dim': True}"), "mean keepdim?"),
        (e2e("torch.mm", ONE), "tensor_view_shapes: torch.mm needs mat2"),
        (e2e("torch.topk", ONE), "attributes: torch.topk needs k"),
        (e2e("torch.abs", "(((2,),(2,)),)"), "one tensor as self, not a list"),
        (e2e("torch.mm", TWO), "cannot be multiplied"),
        (e2e("torch.add", TWO, attributes="{'other': [1, 2]}"), "attributes: cannot fill"),
    ],
)
def test_a_row_that_its_api_cannot_take_is_invalid(row, words):
    outcome = run_row(row)
    assert outcome.status == "invalid"
    assert words in outcome.reason
