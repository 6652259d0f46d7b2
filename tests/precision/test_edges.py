"""What must hold of every registered method, so that a new one is tested too."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.precision.comparison import BLOCK
from farm.precision.methods import METHODS
from tests.support.verdicts import passes, verdict

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
SPECIALS = (math.nan, math.inf, -math.inf)

every_method = pytest.mark.parametrize(
    "method",
    [name for name in METHODS.names() if name != "quant"],  # It takes no floats.
)
few = settings(max_examples=25)


@st.composite
def outputs(draw):
    """Values that every one of the dtypes holds, and a position among them."""
    numbers = draw(st.lists(st.integers(-128, 128).map(lambda n: n / 8), min_size=1, max_size=30))
    values = torch.tensor([1, *numbers] * draw(st.sampled_from([1, 500])))
    return values.to(draw(st.sampled_from(FLOATS))), draw(st.integers(1, len(values) - 1))


def with_value(tensor, position, value):
    changed = tensor.clone()
    changed[position] = value
    return changed


def judged(method, actual, expected):
    return verdict(method, actual, expected, third=expected.to(actual.dtype))


@every_method
@few
@given(outputs())
def test_equal_values_pass(method, output):
    values, _ = output
    for expected in (values.clone(), values.double()):
        assert judged(method, values, expected).accuracy.error_ratio < 1e-9


@every_method
@few
@given(outputs(), st.sampled_from(SPECIALS), st.booleans())
def test_one_stray_nan_or_inf_fails_on_either_side(method, output, special, in_output):
    values, position = output
    pair = with_value(values, position, special), values
    accuracy = judged(method, *(pair if in_output else pair[::-1])).accuracy
    assert accuracy.error_ratio > 1
    assert (accuracy.bad_elements, accuracy.worst_index) == (1, (position,))


@every_method
@few
@given(outputs(), st.sampled_from(SPECIALS), st.sampled_from(SPECIALS), st.booleans())
def test_specials_pass_only_where_they_agree(method, output, ours, theirs, wide):
    values, position = output
    expected = with_value(values.double() if wide else values, position, theirs)
    outcome = judged(method, with_value(values, position, ours), expected)
    agree = repr(ours) == repr(theirs) and method != "cosine"
    assert (outcome.status == "passed") == agree


@every_method
@few
@given(outputs(), st.sampled_from(SPECIALS))
def test_an_agreed_special_hides_no_error(method, output, special):
    values, position = output
    expected = with_value(values, position, special)
    assert judged(method, with_value(-expected * 3, position, special), expected).status == "failed"


@every_method
@few
@given(outputs(), st.floats(60_000, 1e30), st.sampled_from([1, -1]), st.sampled_from([1, -1]))
def test_inf_is_right_only_where_the_reference_overflows(method, output, size, ours, theirs):
    values, position = output
    expected = with_value(values.float(), position, theirs * size)
    outcome = judged(method, with_value(values.half(), position, ours * math.inf), expected)
    overflows = bool(expected[position].half().isinf()) and ours == theirs
    assert (outcome.status == "passed") == (overflows and method not in ("cosine", "stat_rel_err"))


@every_method
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_difference_that_overflows_fails(method, dtype):
    largest = torch.full((40,), torch.finfo(dtype).max, dtype=dtype)
    assert judged(method, largest, -largest).status == "failed"
    assert judged(method, largest, largest).status == "passed"


@every_method
@few
@given(st.data(), st.sampled_from(FLOATS))
def test_any_bits_give_a_finite_ratio(method, data, dtype):
    size = data.draw(st.integers(1, 40)) * dtype.itemsize
    actual, expected = (
        torch.frombuffer(bytearray(data.draw(st.binary(min_size=size, max_size=size))), dtype=dtype)
        for _ in range(2)
    )
    outcome = judged(method, actual, expected)
    assert math.isfinite(outcome.accuracy.error_ratio)
    assert outcome.status == "failed" or torch.equal(actual.isnan(), expected.isnan())


@every_method
@given(st.lists(st.integers(0, 3), max_size=3), st.sampled_from(FLOATS))
@few
def test_empty_outputs_pass_only_in_the_right_shape(method, lengths, dtype):
    empty = torch.zeros(*lengths, 0, dtype=dtype)
    assert judged(method, empty, empty).accuracy.error_ratio == 0
    for other in (empty[None], torch.zeros(*lengths, 1, dtype=dtype)):
        assert judged(method, empty, other).accuracy.diagnosis == "wrong_shape"


@every_method
@pytest.mark.parametrize("position", [0, BLOCK - 1, BLOCK, 2 * BLOCK + 2])
def test_no_element_falls_between_blocks(method, position):
    values = torch.ones(2 * BLOCK + 3, dtype=torch.float16)
    outcome = judged(method, with_value(values, position, math.nan), values)
    assert outcome.accuracy.worst_index == (position,)


@pytest.mark.parametrize("method", METHODS.names())
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_integer_differences_do_not_wrap(method, dtype):
    info = torch.iinfo(dtype)
    assert not passes(method, [info.max], [info.min], dtype, third=[info.min])
    assert passes(method, [info.max], [info.max], dtype, third=[info.max])


@given(st.integers(-128, 127), st.integers(-300, 300) | st.sampled_from(SPECIALS))
def test_quant_allows_one_step(actual, expected):
    assert passes("quant", [actual], [expected], torch.int8, torch.float32) == (
        abs(actual - expected) <= 1
    )
