"""Slicing, masking, padding, indexing and Transdata, against NumPy or values written out."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.maths import close, compute, draw, ending, exact
from tests.support.moving import counting, create, ints, updated
from tests.support.rows import row, run_row

X = counting(3, 4)


@pytest.mark.parametrize(
    ("name", "params", "due"),
    [
        ("Slice", {"offsets": [-2, 1], "size": [-1, 2]}, [[6, 7], [10, 11]]),
        ("AsStrided", {"size": [2, 2], "stride": [1, 5], "offset": [2]}, [[3, 8], [4, 9]]),
        ("Repeat", {"multiples": [2, 1, 2]}, np.tile(exact(X), (2, 1, 2))),
        ("Cumsum", {"axes": [0]}, exact(X).cumsum(0)),
        ("Reduce", {"reduceType": 3, "axis": [1]}, [10, 26, 42]),
        ("Reduce", {"reduceType": 3, "axis": [1, 0]}, [78]),
    ],
)
def test_one_input(name, params, due):
    close(compute(name, params, X), due, 0)


def test_split_by_sizes():
    params = {"splitDim": 1, "splitNum": 3, "splitSizes": [1, 2, 1]}
    for piece, due in zip(compute("Split", params, X), np.hsplit(exact(X), [1, 3]), strict=True):
        close(piece, due, 0)


def test_set_value_writes_a_matrix_too():
    params = {"starts": [1, 2], "ends": [3, 4], "strides": [1, 1]}
    due = [[1, 2, 3, 4], [5, 6, -1, -2], [9, 10, -3, -4]]
    close(updated("SetValue", params, X, -counting(2, 2)), due, 0)


@given(st.integers(1, 20), st.integers(1, 40), st.sampled_from([torch.float16, torch.int8]))
def test_transdata_places_each_element_by_the_formula(rows, columns, dtype):
    x = draw(rows, columns, low=1, high=100, dtype=dtype)
    (strips,), width = compute("Transdata", {"transdataType": 2}, x), 32 // dtype.itemsize
    i, j = np.indices(x.shape)
    close(strips[j // width, i, j % width], exact(x), 0)
    assert np.count_nonzero(strips) == x.numel()
    if dtype is torch.float16:
        params = {"transdataType": 1, "outCrops": [rows, columns]}
        close(
            compute("Transdata", params, torch.tensor(strips)[None].half(), nz=[0])[0], exact(x), 0
        )


def test_masks_broadcast():
    flags = ints([0, 2, 0, -1], torch.int8)
    close(compute("Fill", {"value": [9]}, X, flags), np.where(flags, 9, exact(X)), 0)
    close(compute("Where", {}, flags, X, -X), np.where(flags, exact(X), -exact(X)), 0)
    close(compute("Fill", {"withMask": False, "value": [0.5], "outDim": [2]}), [0.5, 0.5], 0)


def test_onehot_honours_its_axis_and_both_values():
    actual = compute("Onehot", {"axis": 0, "depth": 3}, ints([2, 0]), ints([7]), ints([-1]))
    close(actual, [[-1, 7], [-1, -1], [7, -1]], 0)


def test_nonzero_pads_its_coordinates():
    coordinates, count = compute("Nonzero", {}, ints([[0, 5], [3, 0]], torch.int64))
    assert (coordinates.tolist(), count.tolist()) == ([[0, 1, 0, 0], [1, 0, 0, 0]], [2])


def test_unpad_and_pad():
    ids, lengths = counting(2, 3, dtype=torch.int64), ints([[1], [2]])
    packed, before, each = compute("Unpad", {}, ids, ints([[2], [3]]), ints([[3]]).long(), lengths)
    assert packed.tolist() == [[1, 4, 5, 0, 0, 0]]
    assert (before.tolist(), each.tolist()) == ([[0], [2]], [[0, 2, 2, 0, 0, 0]])
    close(compute("Pad", {}, X, ints([[0, 2, 2]]), lengths, ids), exact(X)[[0, 2]], 0)


def test_hidden_states_are_padded_with_zeros_and_back():
    params = {"qSeqLen": [1, 2], "maxSeqLen": 2}
    padded = compute("PadWithHiddenState", params, X)
    close(padded[..., 0], [[1, 0], [5, 9]], 0)
    close(compute("UnpadWithHiddenState", params, torch.tensor(padded).half()), exact(X), 0)


def test_attention_masks_are_cropped_and_repeated_by_head():
    actual = compute("GenAttentionMask", {"headNum": 2, "seqLen": [1, 2]}, counting(2, 1, 3, 3))
    assert actual.tolist() == [1, 1, 10, 11, 13, 14, 10, 11, 13, 14]


def test_gather_is_take_for_each_batch():
    x, indices = counting(2, 3, 4, 2), ints([[[3], [0]], [[1], [1]]])
    close(compute("Gather", {"axis": 2}, x, indices), np.take(exact(x), indices, 2), 0)
    due = [np.take(rows, places, 1) for rows, places in zip(exact(x), indices, strict=True)]
    close(compute("Gather", {"axis": 2, "batchDims": 1}, x, indices), due, 0)


def test_index_add_accumulates_repeats():
    var, indices, updates = counting(2, 1), ints([1, 1, 0]), counting(3, 1)
    scaled = compute(
        "IndexAdd", {"indexType": 1}, var, indices, updates, torch.tensor([2.0]).half()
    )
    assert scaled.tolist() == [[7], [8]]
    first_two = compute("IndexAdd", {"indexType": 2}, var, indices, updates, ints([2]))
    assert first_two.tolist() == [[1], [5]]


def test_scatter_adds_or_lets_any_of_several_assignments_stand():
    inputs = counting(1, 3), ints([[2, 2]]), 10 * counting(1, 2)
    assert updated("ScatterElementsV2", {"reduction": 1}, *inputs).tolist() == [[1, 2, 33]]
    op = create("ScatterElementsV2", {})
    for last, legal in ((10, True), (20, True), (3, False), (30, False)):
        actual = torch.tensor([[1, 2, last]]).half()
        assert torch.equal(op.reconcile(inputs, [actual], op.compute(*inputs))[0], actual) is legal


@pytest.mark.parametrize(
    ("indices", "legal"), [([1, 2], True), ([2, 1], True), ([1, 1], False), ([1, 0], False)]
)
def test_sort_accepts_ties_in_any_order(indices, legal):
    op, x = create("Sort", {"num": [2]}), torch.tensor([[1, 5, 5, 0]]).half()
    expected = op.compute(x)
    assert expected[0].tolist() == [[5, 5]]
    settled = op.reconcile([x], [expected[0], ints([indices])], expected)
    assert (settled[1].tolist() == [indices]) is legal


def test_an_index_off_the_axis_makes_the_row_invalid():
    cells = {"DataGenType": "random;random", "DataGenRange": "0,1;4,9"}
    outcome = run_row(row("Gather", {}, "4,2;3", "float16;int32", **cells))
    assert outcome.status == "invalid"
    assert "each index lies on the axis" in outcome.reason


def test_only_customised_rows_have_their_shapes_repaired():
    tensors = "4,8;9;9;9", "int64;int32;int64;int32"
    assert run_row(row("Unpad", {}, *tensors)).status == "passed"
    assert ending("Unpad", {}, *tensors) == "I:DIM"


def test_a_repaired_pad_row_keeps_its_dtypes():
    cells = {"ExpectedError": "I:ERROR_INVALID_TENSOR_INI_MATCH"}
    cells = row("Pad", {}, "9,4;1,5;2,1;2,8", "float16;int64;int32;int64", **cells)
    assert run_row(cells).status == "passed"
