import json
import tracemalloc

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farm.precision.judging import judge
from farm.precision.rule import Rule
from tests.support.verdicts import verdict

ONES = torch.ones(4, 8)


def judged(actual, expected):
    dtypes = [torch.float32] * len(expected)
    return judge(actual, expected, [Rule()] * len(expected), dtypes=dtypes)


@pytest.mark.parametrize(
    ("actual", "reason", "diagnosis"),
    [
        ([ONES[:1]], "output 0 has the shape [1, 8], not [4, 8]", "wrong_shape"),
        ([ONES.flatten()], "output 0 has the shape [32], not [4, 8]", "wrong_shape"),
        ([ONES.double()], "output 0 has the dtype float64, not float32", None),
        ([ONES.to_sparse()], "output 0 is not a dense tensor", None),
        ([ONES.to("meta")], "output 0 is not a dense tensor", None),
        ([ONES, ONES], "2 outputs, not 1", None),
        ([], "0 outputs, not 1", None),
    ],
)
def test_outputs_that_cannot_be_compared_fail(actual, reason, diagnosis):
    outcome = judged(actual, [ONES])
    assert (outcome.status, outcome.reason) == ("failed", reason)
    assert (outcome.accuracy.diagnosis, outcome.accuracy.error_ratio) == (diagnosis, 2)


def test_comparing_nothing_is_no_pass():
    assert judged([], []).status == "error"


def test_the_worst_output_is_named_and_all_are_counted():
    mild, gross = ONES.clone(), ONES.clone()
    mild[0, :2], gross[2, 5] = 1.01, 3
    accuracy = judged([mild, ONES, gross], [ONES] * 3).accuracy
    assert (accuracy.elements, accuracy.bad_elements) == (96, 3)
    assert (accuracy.worst_output, accuracy.worst_index, accuracy.worst_error) == (2, (2, 5), 2)


def test_a_passing_case_has_its_worst_error_too():
    accuracy = verdict("atb", [1, 1 + 2**-12, 1], [1, 1, 1]).accuracy
    assert (accuracy.error_ratio, accuracy.bad_elements) == (0.5, 0)
    assert (accuracy.worst_index, accuracy.worst_error) == ((1,), 2**-12)


@given(
    st.permutations(range(3)),
    st.sampled_from([(3, 5, 7), (2, 300, 250), (70_000, 1, 2)]),
    st.data(),
)
def test_strides_make_no_difference(order, shape, data):
    expected = torch.rand(shape).permute(order)
    actual = expected.contiguous().clone()
    index = tuple(data.draw(st.integers(0, length - 1)) for length in actual.shape)
    actual[index] += 1
    accuracy = judged([actual], [expected]).accuracy
    assert (accuracy.bad_elements, accuracy.worst_index) == (1, index)


def test_scalars_and_tensors_with_gradients_are_compared():
    outcome = judged([torch.tensor(2.0, requires_grad=True)], [torch.tensor(1.0)])
    assert (outcome.status, outcome.accuracy.worst_index) == ("failed", ())


def test_the_hash_tells_wrong_outputs_apart():
    hashes = [judged([ONES * factor], [ONES]).accuracy.output_hash for factor in (2, 2, 3)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_details_are_strict_json():
    outcome = verdict("atb", [float("nan"), float("inf"), 1], [0, 0, 1])
    details = json.loads(json.dumps(outcome.details, allow_nan=False))
    assert [element["actual"] for element in details["worst_elements"]] == ["nan", "inf"]


@pytest.mark.parametrize("factor", [1, 2])
def test_temporaries_are_bounded_by_blocks(factor):
    expected = torch.rand(1 << 22)
    actual = expected * factor
    tracemalloc.start()
    judged([actual], [expected])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < expected.nbytes / 3
