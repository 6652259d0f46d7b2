"""Each method's tolerances, its options, and the switches by dtype."""

import pytest
import torch
from torch import bfloat16 as bf16
from torch import float16 as f16
from torch import float32 as f32
from torch import float64 as f64

from farm.errors import FarmError
from farm.precision import methods
from farm.precision.rule import PrecisionType as Type
from farm.tensors.dtypes import HIFLOAT8
from tests.support.verdicts import passes, verdict


@pytest.mark.parametrize(
    ("kind", "reduction", "exponents"),
    [
        (Type.COMPUTE_FLOAT, None, (8, 7, 11)),
        (Type.COMPUTE_FLOAT, 2047, (8, 7, 11)),
        (Type.COMPUTE_FLOAT, 2048, (7, 6, 10)),
        (Type.COMPUTE_QUANT, 16384, (7, 6, 9)),
        (Type.COMPUTE_FLOAT_HIGH_PRECISION, None, (11, 8, 14)),
        (Type.VECTOR_FUSION, None, (9, 7, 12)),
        (Type.CV_FUSION, None, (9, 7, 12)),
    ],
)
def test_atb_allows_exactly_its_table(kind, reduction, exponents):
    for dtype, exponent in zip((f16, bf16, f32), exponents, strict=True):
        rule = {"precision_type": kind, "reduction": reduction}
        assert passes("atb", [0], [2**-exponent], dtype, f64, **rule)
        assert not passes("atb", [0], [2**-exponent * 1.001], dtype, f64, **rule)
        large = verdict("atb", [64], [64 / (1 - 2**-exponent / 2)], dtype, f64, **rule)
        assert large.accuracy.error_ratio == pytest.approx(0.5)


@pytest.mark.parametrize("kind", [Type.MOVE, Type.CAST, Type.COMPUTE_INTEGER])
def test_atb_moves_are_exact_after_rounding(kind):
    assert passes("atb", [0.1], [0.1], f16, f32, precision_type=kind)
    outcome = verdict("atb", [1, 2, 3, 4 + 2**-8], [1, 2, 3, 4], f16, precision_type=kind)
    assert outcome.accuracy.error_ratio == 1.25


def test_atb_lets_only_quantised_int8_be_one_off():
    assert passes("atb", [4], [3], torch.int8, precision_type=Type.COMPUTE_QUANT)
    assert not passes("atb", [5], [3], torch.int8, precision_type=Type.COMPUTE_QUANT)
    assert not passes("atb", [4], [3], torch.int8)
    assert not passes("atb", [4], [3], torch.int32, precision_type=Type.COMPUTE_QUANT)


@pytest.mark.parametrize("method", ["atb", "binary", "mixed", "catlass"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_large_integers_keep_every_bit(method, dtype):
    largest = torch.iinfo(dtype).max
    assert passes(method, [largest], [largest], dtype)
    assert not passes(method, [largest - 1], [largest], dtype)


@pytest.mark.parametrize(
    ("dtype", "step"), [(torch.float8_e4m3fn, 0.125), (torch.float8_e5m2, 0.25), (HIFLOAT8, 0.125)]
)
def test_atb_allows_eight_bit_floats_one_step(dtype, step):
    assert passes("atb", [1 + step], [1], dtype, f32)
    assert not passes("atb", [1 + 2 * step], [1], dtype, f32)


def test_cv_fusion_measures_against_a_third_party():
    expected, theirs = [1.0] * 4, [1 + 2**-6] * 4
    rule = {"precision_type": Type.CV_FUSION}
    assert not passes("atb", theirs, expected, f16, f32, **rule)
    assert passes("atb", theirs, expected, f16, f32, theirs, **rule)
    assert not passes("atb", [1 + 2**-5] * 4, expected, f16, f32, theirs, **rule)
    assert not passes("atb", theirs, expected, f16, f32, [float("inf")] * 4, **rule)


@pytest.mark.parametrize(
    ("dtype", "within", "beyond", "spared"),
    [
        (f32, 1.0001, 1.0003, 1),
        (f16, 1 + 2**-9, 1 + 3 * 2**-10, 10),
        (bf16, 1 + 2**-7, 1 + 2**-6, 40),
        (torch.int32, 1, 2, 1),
        (torch.int8, 2, 3, 10),
        (torch.uint8, 2, 3, 100),
        (torch.bool, 1, 0, 0),
    ],
)
def test_the_old_standard_spares_a_share(dtype, within, beyond, spared):
    def with_bad(count):
        return passes(
            "atb-old", [beyond] * count + [within] * (10_000 - count), [1] * 10_000, dtype
        )

    assert with_bad(spared)
    assert not with_bad(spared + 1)


@pytest.mark.parametrize(
    ("dtype", "rtol", "atol"), [(f32, 1e-5, 1e-6), (f16, 1e-3, 1e-4), (bf16, 1e-2, 1e-3)]
)
def test_the_catlass_table(dtype, rtol, atol):
    ratio = verdict("catlass-table", [0], [2], dtype).accuracy.error_ratio
    assert ratio == pytest.approx(2 / (atol + 2 * rtol))


@pytest.mark.parametrize(
    ("dtype", "rule"),
    [
        (torch.int32, "equal values"),
        (torch.bool, "equal values"),
        (torch.complex64, "|a-g| <= 1e-08 + 0.0001*|g| for 99.99%"),
        (HIFLOAT8, "codes at most 1 apart for 99.9%"),
    ],
)
@pytest.mark.parametrize("method", ["mixed", "stat_rel_err", "cosine"])
def test_some_dtypes_overrule_ttks_methods(method, dtype, rule):
    assert verdict(method, [1], [1], dtype).accuracy.comparison == f"{method}: {rule}"


def test_both_parts_of_a_complex_number_count():
    assert not passes("close", [1 + 2j], [1 + 2.1j], torch.complex64)
    assert not passes("close", [complex("nan+2j")], [complex("nan+3j")], torch.complex64)
    assert passes("close", [complex("nan+2j")], [complex("nan+2j")], torch.complex64)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("atb", {"rtol": "0.2"}),
        ("close", {"rtol": 0.2}),
        ("close", {"atol": 0.2}),
        ("close", {"ptol": 1}),
        ("mixed", {"rtol": 0.2, "max_abs_error_limit": 1}),
        ("stat_rel_err", {"threshold": 0.2}),
        ("cross_check", {"floor": 1}),
    ],
)
def test_options_change_the_verdict_and_the_stored_rule(method, options):
    strict, loose = (
        verdict(method, [1.125], [1], third=[1], options=each) for each in ({}, options)
    )
    assert (strict.status, loose.status) == ("failed", "passed")
    assert strict.accuracy.comparison != loose.accuracy.comparison


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("cosin", {}, "unknown comparison method 'cosin'"),
        ("close", {"rotl": 1}, "no option 'rotl'; it has rtol, atol, ptol"),
        ("close", {"rtol": "-1"}, "option rtol of close"),
        ("close", {"rtol": "nan"}, "option rtol of close"),
        ("close", {"atol": "inf"}, "option atol of close"),
        ("cross_check", {}, "needs a third party"),
        (None, {"rtol": 1}, "name it with"),
    ],
)
def test_bad_choices_are_refused_before_a_sweep(method, options, message):
    with pytest.raises(FarmError, match=message):
        methods.check(method, options, has_third_party=False)


@pytest.mark.parametrize(
    ("alias", "name"), [("isclose", "close"), ("Stat-Rel-Err", "stat_rel_err"), ("old", "atb-old")]
)
def test_aliases(alias, name):
    assert methods.named(alias).name == name


def test_quant_refuses_floats():
    with pytest.raises(FarmError, match="not float32"):
        verdict("quant", [1], [1])
