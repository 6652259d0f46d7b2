import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farm.debugging.rows import row_of
from farm.formats.loading import load
from farm.socs import DEFAULT_SOC
from tests.support import rows, ttk


def atb(*args, **cells):
    return row_of(rows.to_case(rows.row(*args, **cells)), DEFAULT_SOC)


def e2e(*args, **cells):
    return row_of(ttk.to_case(ttk.e2e(*args, **cells)), DEFAULT_SOC)


def test_declared_outputs_follow_the_inputs_and_illegal_shapes_are_left_out():
    outputs = {"OutNum": "1", "OutDType": "float16", "OutFormat": "nd", "OutShape": "4,50"}
    row = atb("Concat", {"concatDim": 1}, "4,20;4,30", **outputs)
    assert row.reshaped([(2, 3), (2, 30)]).outputs[0].shape == (2, 33)
    assert row.reshaped([(2, 20), (4, 30)]) is None


def test_an_operator_without_rules_has_its_lengths_renamed():
    outputs = {"OutNum": "1", "OutDType": "float16", "OutFormat": "nd", "OutShape": "100,4"}
    case = atb("Mine", {"size": [100, 4], "mode": 100}, "4,100", **outputs).reshaped([(2, 33)])
    assert (case.outputs[0].shape, case.params) == ((33, 2), {"size": [33, 4], "mode": 100})


def test_indexes_are_neither_widened_nor_made_ones():
    row = atb("Gather", {"axis": 0}, "8,4;3", "bf16;int64")
    assert [tensor.spec.dtype for tensor in row.in_float32().inputs] == ["float32", "int64"]
    assert [tensor.fill for tensor in row.of_ones().inputs] == ["one", "customize"]


def test_tensor_lists_and_absent_tensors_keep_their_slots():
    case = e2e("torch.cat", "(((4,8),(4,9)),None)").reshaped([(1, 8), (1, 2)])
    assert case.definition()["tensor_view_shapes"] == "(((1, 8), (1, 2)), None)"


def test_a_kernel_rows_outputs_follow_its_inputs():
    row = row_of(ttk.to_case(ttk.kernel()), DEFAULT_SOC)
    assert row.reshaped([(1, 3), (1,)]).definition()["output_shapes"] == "((1, 3),)"
    assert row.in_float32().definition()["output_dtypes"] == "('float32',)"


@pytest.mark.parametrize("strides", [(40, 1), (1, 6), (64, 2), (0, 1)])
@given(st.tuples(st.integers(2, 50), st.integers(2, 50)))
def test_a_view_stays_as_scattered_as_it_was(strides, shape):
    view = {"tensor_storage_shapes": "((400,),)", "tensor_view_strides": f"({strides},)"}
    row = e2e("torch.abs", "((6,30),)", tensor_view_offsets="(3,)", **view)
    view = (row.reshaped([shape]) or row.case).inputs[0].view
    tensor = torch.arange(view.storage[0]).as_strided(shape, view.strides, view.offset)
    assert not tensor.is_contiguous()
    assert len(tensor.unique()) == (shape[1] if 0 in strides else tensor.numel())


@pytest.mark.parametrize(
    "row",
    [
        atb("Elewise", {"elewiseType": 8, "note": 'a|"b"'}, "4,8;4,8", DataGenRange="-1,1;0,2"),
        e2e("torch.add", attributes="{'alpha': -inf}", input_data_ranges="((-1,1,nan),)"),
    ],
)
def test_a_written_row_is_the_same_case(row, tmp_path):
    path = tmp_path / "row.csv"
    path.write_text(row.as_file("small"))
    (case,) = load([path]).cases
    assert (case.name, case.case_id) == ("small", row.case.case_id)
