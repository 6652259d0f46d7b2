import numpy as np
import pytest
import torch

from farm.errors import BadCell
from farm.operators import rules
from farm.operators.base import OPERATORS
from farm.socs import Soc
from tests.support.maths import close, compute, draw, exact

STRIDED = {
    "batch": 2,
    "headNum": 2,
    "transB": 1,
    "m": [2, 3],
    "n": [3, 2],
    "k": [4, 4],
    "lda": [8, 8],
    "ldb": [8, 8],
    "ldc": [3, 2],
    "strideA": [4, 4],
    "strideB": [4, 4],
    "strideC": [6, 6],
}


@pytest.mark.parametrize("shape", [(9, 4), (3, 12)])
def test_groups_along_k_are_stacked_and_reshaped(shape):
    x, weight, total = draw(3, 10), draw(10, 4), draw(*shape, dtype=torch.float32)
    group = np.eye(3)[[0] * 4 + [2] * 6]
    products = np.einsum("mk,kn,kg->gmn", *exact(x, weight), group)
    y = compute("GroupedMatmulInplaceAdd", {}, x, weight, torch.tensor([4, 4, 10]), total)
    close(y, exact(total) + products.reshape(shape))


def test_groups_that_run_backwards_are_the_rows_fault():
    inputs = draw(3, 10), draw(10, 4), torch.tensor([7, 2]), draw(6, 4, dtype=torch.float32)
    with pytest.raises(BadCell, match="groupList ascends"):
        compute("GroupedMatmulInplaceAdd", {}, *inputs)


def test_strides_give_each_heads_scores():
    q, k = draw(5, 2, 4), draw(5, 2, 4, seed=1)
    pairs = (exact(q[:2], k[:3]), exact(q[2:], k[3:]))
    expected = np.concatenate([np.einsum("mhd,nhd->hmn", *pair).ravel() for pair in pairs])
    close(compute("StridedBatchMatmul", STRIDED, q, k), expected)


def test_strides_that_leave_a_tensor_are_the_rows_fault():
    with pytest.raises(BadCell, match="inside its tensor"):
        compute("StridedBatchMatmul", STRIDED, draw(39), draw(40))


def test_only_cells_that_no_stride_reaches_may_hold_anything():
    params = {**STRIDED, "strideC": [0, 6]}
    op = rules.create(OPERATORS["StridedBatchMatmulOperation"], params, Soc.ASCEND_910B)
    (settled,) = op.reconcile([], [torch.ones(24)], [torch.zeros(24)])
    assert settled.tolist() == [0] * 6 + [1] * 6 + [0] * 12
