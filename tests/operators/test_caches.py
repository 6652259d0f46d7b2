import numpy as np
import pytest
import torch

from farm.errors import BadCell
from farm.operators.nz import to_nz
from tests.support.maths import close, compute, draw, ending, exact
from tests.support.moving import counting, ints, updated
from tests.support.rows import row, run_row

SLOTS = [17, -1, 2]


def test_tokens_go_to_their_slots_and_nothing_else_changes():
    news, caches = [counting(3, 2, 4), counting(3, 2, 8)], [draw(2, 16, 2, 4), draw(2, 16, 2, 8)]
    actual = compute("ReshapeAndCache", {}, *news, *caches, ints(SLOTS))
    for written, new, due in zip(actual, exact(*news), exact(*caches), strict=True):
        due[1, 1], due[0, 2] = new[0], new[2]
        close(written, due, 0)


def test_an_nz_cache_holds_a_token_in_strips_as_wide_as_its_dtype_needs():
    news = [counting(3, 2, 16, dtype=torch.int8), counting(3, 2, 16)]
    caches = [draw(2, 1, 16, 32, dtype=torch.int8), draw(2, 2, 16, 16)]
    actual = compute("ReshapeAndCache", {"kvCacheCfg": 2}, *news, *caches, ints(SLOTS), nz=(2, 3))
    for written, new, due in zip(actual, exact(*news), exact(*caches), strict=True):
        due[1, :, 1], due[0, :, 2] = new[[0, 2]].reshape(2, due.shape[1], -1)
        close(written, due, 0)


@pytest.mark.parametrize("soc", ["Ascend910B", "Ascend310P"])
def test_new_rows_end_at_each_token_offset(soc):
    new, past = counting(5, 32), draw(2, 2, 16, 32)
    due = past.clone()
    due[1, 0, 5:7], due[1, 1, 0:3] = new[:2], new[2:]
    if soc == "Ascend310P":
        new, past, due = to_nz(new[None]), to_nz(past), to_nz(due)
    actual = updated("KvCache", {}, new, ints([1]), past, ints([7, 3]), ints([2, 3]), soc=soc)
    close(actual, exact(due), 0)


def test_each_source_block_goes_to_its_own_run_of_destinations():
    caches = [counting(6, 2, 1, 2), -counting(6, 2, 1, 2)]
    actual = updated("BlockCopy", {}, *caches, ints([5, 0]), ints([3, 1, 2]), ints([1, 3]))
    close(np.array(actual), np.array(exact(*caches))[:, [0, 0, 0, 5, 4, 5]], 0)


@pytest.mark.parametrize(
    ("sources", "targets", "ends"),
    [([0], [9], [1]), ([0], [1, 1], [2]), ([0, 1], [1, 2], [1, 2]), ([0, 1], [2, 3], [2, 1])],
    ids=["no such block", "written twice", "read and written", "descending"],
)
def test_copies_whose_result_depends_on_their_order_are_refused(sources, targets, ends):
    with pytest.raises(BadCell):
        updated("BlockCopy", {}, *[draw(4, 2, 1, 2)] * 2, *map(ints, (sources, targets, ends)))


@pytest.mark.parametrize(
    ("name", "shapes", "dtypes"),
    [
        ("BlockCopy", "4,2,1,2;4,2,1,2;2;4;2", "int8;int8;int32;int32;int32"),
        ("BlockCopy", "8,2,1,2;8,2,1,2;4;2;4", "int8;int8;int32;int32;int32"),
        ("ReshapeAndCache", "9,1,2;9,1,2;2,2,1,2;2,2,1,2;9", "int8;int8;int8;int8;int32"),
        ("KvCache", "32,128;1;2,8,16,32;8;8", "float16;int32;float16;int32;int32"),
    ],
    ids=["every block a target", "more sources", "more tokens than slots", "widths disagree"],
)
def test_customised_inputs_are_well_formed_at_the_edges(name, shapes, dtypes):
    assert run_row(row(name, {}, shapes, dtypes)).status == "passed"


@pytest.mark.parametrize(
    ("soc", "shape", "dtype", "expected"),
    [
        ("Ascend910B", "4,2,1,2", "int8", "ok"),
        ("Ascend950", "4,2,1,2", "float16", "C:PARAM"),
        ("Ascend310P", "4,2,1,8", "int8", "S:DTYPE"),
        ("Ascend310P", "4,2,1,2", "float16", "S:DIM"),
    ],
)
def test_block_copy_by_soc(soc, shape, dtype, expected):
    tensors = f"{shape};{shape};1;1;1", f"{dtype};{dtype};int32;int32;int32"
    assert ending("BlockCopy", {}, *tensors, soc) == expected
