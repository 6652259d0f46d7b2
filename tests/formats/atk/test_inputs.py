import math

import pytest
import torch

from farm.formats.atk.inputs import generate
from farm.tensors.draws import Draws
from tests.support.atk import attr, case, scalar, tensor, to_case

INF = math.inf


def drawn(given, seed=0):
    return generate(to_case(case("X", "torch.x", given)).inputs[0], Draws(seed), "uniform")


@pytest.mark.parametrize(
    ("dtype", "values", "found"),
    [
        ("fp16", 3, {3}),
        ("bf16", ["inf"], {INF}),
        ("fp32", ["-inf", "inf"], {-INF, INF}),
        ("int8", ["-inf", "inf"], {-128, 127}),
        ("int64", "inf", {2**63 - 1}),
        ("int32", "nan", {0}),
        ("int32", [3, -3], {-2, -1, 0, 1, 2}),
        ("uint8", [-2, 2], {255, 0, 1}),
        ("int64", [1, 2, 8], {1, 2, 8}),
        ("bool", [False, True], {False, True}),
        ("bool", [-5, 5], {False, True}),
        ("bool", True, {True}),
        ("complex64", 2, {2 + 2j}),
    ],
)
def test_the_values_of_a_tensor(dtype, values, found):
    assert set(drawn(tensor((500,), dtype, values)).tolist()) == found


def test_ranges_intervals_and_normal_distributions():
    unit = drawn(tensor((50_000,), "bf16", "(0, 1)"))
    assert 0 < unit.min() < 0.01 < 0.98 < unit.max() < 1
    wide = drawn(tensor((500,), "fp16", [0, "inf"]))
    assert 0 <= wide.min() < 60_000 < wide.max() < INF
    normal = drawn(tensor((5000,), "fp64", {"name": "nd", "mean": [50, 60], "std": [2, 3]}))
    assert 49 < normal.mean() < 61
    assert 1.9 < normal.std() < 3.1
    assert drawn(tensor(values=["nan"])).isnan().all()
    assert drawn(tensor((0, 3), values=1)).shape == (0, 3)


@pytest.mark.parametrize(
    ("given", "value"),
    [
        (tensor(values="default"), None),
        (tensor(values=["null"]), None),
        (attr("a", "double", "1e-6"), 1e-6),
        (attr("a", "float", [0.1]), 0.1),
        (attr("a", "bool", "false"), False),
        (attr("a", "attr_bool", 1), True),
        (attr("a", "int64_t", 2**62 + 1), 2**62 + 1),
        (attr("a", "string", "default"), "default"),
        (attr("a", "torch_dtype", ["bfloat16"]), torch.bfloat16),
        (scalar("a", "fp16", 0.1), 0.0999755859375),
        (scalar("a", "int8", ["inf"]), 127),
        ([attr("a", "int", n, "attr_tuple") for n in (1, 2)], (1, 2)),
        ([attr("a", "bool", True, "attrs")], [True]),
    ],
)
def test_a_stated_value_has_its_python_type(given, value):
    assert repr(drawn(given)) == repr(value)


@pytest.mark.parametrize(
    ("given", "found"),
    [
        (attr("a", "int", [1, 3]), {1, 2, 3}),
        (scalar("a", "int32", "[ -2, 0 )"), {-2, -1}),
        (attr("a", "string", ["mean", "sum"]), {"mean", "sum"}),
    ],
)
def test_a_value_is_drawn_from_the_seed(given, found):
    assert {drawn(given, seed) for seed in range(40)} == found
    assert drawn(given, 3) == drawn(given, 3)
