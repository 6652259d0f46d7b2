"""Worked examples of TTK's and CATLASS's rules, with the ratio that each one's metric implies."""

from math import inf, nan

import pytest
import torch
from torch import float8_e4m3fn as e4m3
from torch import float8_e5m2 as e5m2
from torch import float16 as f16
from torch import float32 as f32
from torch import float64 as f64

from tests.support.verdicts import verdict

ONES = [1.0] * 99


def bits(*words):
    return torch.tensor(words, dtype=torch.int64).to(torch.int32).view(f32)


VECTORS = {
    "S1": ("stat_rel_err", [1 + 2**-10, 2, 4, 8], [1, 2, 4, 8], f16, f16, 2.4414e-4 * 2**10),
    "S2": ("stat_rel_err", [1 + 2**-9, *ONES], [1, *ONES], f32, f32, 1.9531e-3 * 2**13 / 10),
    "S3": ("stat_rel_err", [2**-20, 1], [0, 1], f32, f32, 4.7684 * 2**13),
    "S4": ("stat_rel_err", [nan, inf, 1], [nan, inf, 1], f32, f32, 0),
    "S5": ("stat_rel_err", [inf], [70000], f16, f32, 2),
    "M1": ("mixed", [1.0625, *ONES], [1, *ONES], f16, f32, 0.99999),
    "M2": ("mixed", [1.125, *ONES], [1, *ONES], f16, f32, 1.25),
    "M3": ("mixed", [1025], [1024], f16, f32, 1 / (2 + 2**-9)),
    "M4": ("mixed", [inf], [70000], f16, f32, 0),
    "M5": ("mixed", [1024.5], [1024], f32, f64, 100),
    "C1": ("close", [1 + 2**-14, nan, inf], [1, nan, inf], f32, f32, 2**-14 / 1.0001e-4),
    "C2": ("close", [2] + [1] * 999, [1] * 1000, f16, f16, 1.00001),
    "C3": ("close", [2] + [1] * 1999, [1] * 2000, f16, f16, 0.5),
    "K1": ("cosine", [2, 4, 6], [1, 2, 3], f32, f32, 0),
    "K2": ("cosine", [1, 2, 4], [1, 2, 3], f32, f32, 0.85399),
    "K3": ("cosine", [3, 2, 1], [1, 2, 3], f32, f32, 28.571),
    "K4": ("cosine", [0, 0], [0, 0], f32, f32, 2),
    "B1": ("binary", [0.0, 1], [-0.0, 1], f32, f32, 1.5),
    "B2": ("binary", bits(0x7FC00000), bits(0xFFC00001), f32, f32, 0),
    "B3": ("binary", [1, 2], [1, 2], torch.int32, torch.int64, 0),
    "R1": ("requant", [1.125, 2], [1, 2], e4m3, e4m3, 1),
    "R2": ("requant", [1.25, 2], [1, 2], e4m3, e4m3, 500),
    "R3": ("requant", [1.25, -0.0], [1, 0.0], e5m2, e5m2, 500),
    "R4": ("requant", [nan], [448], e4m3, e4m3, 2),  # TTK passes it.
    "Q1": ("quant", [4, 127], [3, -128], torch.int8, torch.int8, 255),
}


@pytest.mark.parametrize("name", VECTORS)
def test_ttk(name):
    *case, ratio = VECTORS[name]
    found = verdict(*case).accuracy.error_ratio
    assert found == pytest.approx(ratio, rel=1e-4, abs=1e-9)
    assert (found > 1) == (ratio > 1)


@pytest.mark.parametrize(
    ("actual", "expected", "third", "level", "ratio"),
    [
        ([1 + 2**-9, 1 + 2**-10], [1, 1], [1 + 2**-10] * 2, "L0", 1.5811 / 2),
        ([1 + 2**-9, 1 + 2**-10], [1, 1], [1 + 2**-10] * 2, "L1", 1.5811 / 1.5),
        ([1 + 2**-9, 1 + 2**-10], [1, 1], [1 + 2**-10] * 2, "L2", 1.5811 / 1.2),
        ([1025, 1024], [1024, 1024], [1024, 1024], "L1", 1448.15 / 1.5),
        ([2**-14] * 3, [0, 0, 0], [0, 0, 0], "L1", 1.5),
        ([2**-14, 2**-14, 0], [0, 0, 0], [0, 0, 0], "L1", 1),
    ],
    ids=["X1-L0", "X1-L1", "X1-L2", "X2", "X3", "X4"],
)
def test_cross_check(actual, expected, third, level, ratio):
    outcome = verdict("cross_check", actual, expected, f16, f32, third, options={"level": level})
    assert outcome.accuracy.error_ratio == pytest.approx(ratio, rel=1e-4)
    assert (outcome.accuracy.error_ratio > 1) == (ratio > 1)


@pytest.mark.parametrize(
    ("method", "length", "bad"),
    [("CompareData", 64, [0, 2]), ("CompareData", 2048, [2]), ("CompareDataBfloat16", 64, [1, 2])],
    ids=["T1", "T2", "T3"],
)
def test_catlass_flags_the_nan_too(method, length, bad):
    outcome = verdict(method, [100.5, 0.003, nan], [100, 0, 1], reduction=length)
    assert outcome.accuracy.error_ratio > 1
    assert outcome.accuracy.bad_elements == len(bad)
    assert sorted(element["index"][0] for element in outcome.details["worst_elements"]) == bad
