import hashlib
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farm.formats.ttk.case import Operand
from farm.formats.ttk.cells import value_range
from farm.formats.ttk.inputs import generate
from farm.tensors.draws import Draws
from farm.tensors.dtypes import raw_bytes
from tests.support.ttk import e2e, run_row, tensors_of

DTYPES = (
    "float16 bfloat16 float32 float64 float8_e5m2 float8_e4m3fn float8_e8m0 complex64 complex32"
)
DTYPES = [*DTYPES.split(), "bool", "int8", "uint8", "int32", "uint32", "int64", "uint64"]
DISTRIBUTIONS = st.sampled_from(["uniform", "normal"])
NUMBERS = st.floats() | st.integers(-(2**70), 2**70)


def drawn(dtype, *values, size=4096, distribution="uniform"):
    return generate(Operand(dtype, (size,), values=value_range(values)), Draws(0), distribution)


@given(st.sampled_from(DTYPES), st.lists(NUMBERS, max_size=5), st.integers(0, 40), DISTRIBUTIONS)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_range_gives_a_tensor(dtype, values, size, distribution):
    assert drawn(dtype, *values, size=size, distribution=distribution).shape == (size,)


@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(0, 1e300), DISTRIBUTIONS)
def test_floats_fill_their_closed_range(low, span, distribution):
    high = min(low + span, 1.7e308)
    x = drawn("float64", low, high, size=64, distribution=distribution)
    assert [x.min().item(), x.max().item()] == sorted([low, high])


@given(st.integers(-(2**63), 2**63 - 1), st.integers(-(2**63), 2**63 - 1), DISTRIBUTIONS)
def test_integers_fill_their_closed_range_exactly(low, high, distribution):
    x = drawn("int64", low, high, size=64, distribution=distribution)
    assert [x.min().item(), x.max().item()] == sorted([low, high])


def test_integers_are_rounded_inward_and_clamped():
    assert drawn("int32", -1.5, 2.5).unique().tolist() == [-1, 0, 1, 2]
    assert drawn("int8", -65504, 65504, math.inf, math.nan).unique().numel() == 256
    assert drawn("bool", 3, 5).all()
    assert 0.4 < drawn("bool", None, None).float().mean() < 0.6


def test_ends_and_extras_are_planted_in_about_a_quarter():
    x = drawn("float32", -1, 1, math.inf, math.nan, -0.0, size=4000)
    counts = [x == -1, x == 1, x.isinf(), x.isnan(), (x == 0) & x.signbit()]
    assert [int(each.sum()) for each in counts] == [200] * 5
    assert drawn("float32", -1, 1, 7, size=3).sort().values.tolist() == [-1, 1, 7]


def test_equal_ends_give_a_constant():
    assert drawn("float16", math.nan, math.nan).isnan().all()
    assert drawn("float16", -math.inf).isneginf().all()
    assert drawn("float32", -0.0, -0.0).signbit().all()


def test_a_range_of_the_whole_dtype_has_every_magnitude():
    x = drawn("float32", -3.4e38, 3.4e38)
    assert x.isfinite().all()
    assert x.abs().log10().floor().unique().numel() > 70


def test_normal_has_a_sixth_of_the_range_as_its_deviation():
    x = drawn("float32", 10, 16, size=100_000, distribution="normal")
    inside = x[(x > 10) & (x < 16)]
    assert (inside.mean().item(), inside.std().item()) == pytest.approx((13, 0.99), abs=0.02)


def test_a_view_reads_its_own_elements_of_the_buffer_and_holds_the_planted_values():
    row = e2e(
        "torch.Tensor.as_strided",
        "((2,3),)",
        tensor_storage_shapes="((30,),)",
        tensor_view_strides="((4,1),)",
        tensor_view_offsets="(5,)",
        input_data_ranges="((0,1,9),)",
        attributes="{'size': [30], 'stride': [1], 'storage_offset': 0}",
    )
    _, tensors = tensors_of(row)
    (view,), (buffer,) = tensors["input"], tensors["output"]
    assert view.flatten().tolist() == buffer[[5, 6, 7, 9, 10, 11]].tolist()
    assert {0, 1, 9} <= set(view.flatten().tolist())


def test_inputs_depend_on_the_seed_and_the_case_id_alone():
    def first(seed=0, **cells):
        return tensors_of(e2e("torch.add", **cells), seed=seed)[1]["input"]

    a, b = first()
    assert not torch.equal(a, b)
    assert torch.equal(a, first(testcase_name="other", absolute_precision="0.1")[0])
    assert not torch.equal(a, first(seed=1)[0])


def test_the_bits_are_pinned():
    """If these change, raise `inputs.VERSION`."""
    digest = hashlib.sha256()
    for dtype in (
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
        "int8",
        "int64",
        "bool",
    ):
        for distribution in ("uniform", "normal"):
            x = drawn(dtype, -3, 7, 0, distribution=distribution)
            digest.update(raw_bytes(x).numpy().tobytes())
    assert digest.hexdigest()[:16] == "bbb04c778cc19cb3"


@pytest.mark.parametrize("dtype", ["int4", "float4_e2m1", "hifloat8", "quint8"])
def test_a_dtype_that_torch_lacks_is_unsupported(dtype):
    assert run_row(e2e("torch.add", dtypes=dtype)).status == "unsupported"
