import numpy as np
import pytest
import torch

from farm.operators.nz import from_nz, to_nz
from tests.support.maths import close, compute, draw, ending, exact

PLAIN = {"hasBias": False}


def integers(*shape, dtype=torch.int8):
    return draw(*shape, low=-128, high=128, dtype=dtype)


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_transposes(transpose_a, transpose_b):
    x, weight = draw(2, 3, 5), draw(2, 5, 4)
    params = {**PLAIN, "transposeA": transpose_a, "transposeB": transpose_b}
    stored = x.mT if transpose_a else x, weight.mT if transpose_b else weight
    close(compute("Linear", params, *stored), np.einsum("bmk,bkn->bmn", *exact(x, weight)))


def test_by_default_the_weight_is_transposed_and_the_rounded_product_gets_a_bias():
    x, weight, bias = draw(2, 3, 5), draw(2, 4, 5), draw(2, 4)
    product = np.einsum("bmk,bnk->bmn", *exact(x, weight)).astype(np.float16)
    close(compute("Linear", {}, x, weight, bias), product + exact(bias)[:, None])


def test_einsum_and_accumulation():
    x, weight, total = draw(3, 2, 5), draw(2, 4, 5), draw(3, 4, dtype=torch.float32)
    y = compute("Linear", {**PLAIN, "matmulType": 1}, x, weight)
    close(y, np.einsum("mbk,bnk->mbn", *exact(x, weight)))
    summed = compute("Linear", {**PLAIN, "enAccum": True}, x[:, 0], weight[0], total)
    close(summed, y[:, 0] + exact(total))


def test_dequant_is_exact_past_float32s_integers_and_unpacks_its_scales():
    x, weight = torch.full((1, 3001), 127).char(), torch.full((2, 3001), 127).char()
    bias = torch.tensor([-3001 * 127 * 127 + 1, -3001 * 127 * 127 + 3], dtype=torch.int32)
    packed = torch.tensor([0x3F000000, 0xC0000000])  # 0.5 and -2
    assert compute("Linear", {"outDataType": 1}, x, weight, bias, packed).tolist() == [[0.5, -6]]


def test_dequant_per_token():
    x, weight = integers(3, 64), integers(4, 64)
    columns, rows = draw(4, dtype=torch.float32), draw(3, dtype=torch.float32)
    y = compute("Linear", {**PLAIN, "outDataType": 27, "quantMode": 2}, x, weight, columns, rows)
    close(y, np.einsum("mk,nk,n,m->mn", *exact(x, weight, columns, rows)))


def test_an_nz_weight_stands_for_its_matrix():
    x, strips = draw(3, 32), draw(1, 2, 48, 16)
    matrix = np.concatenate(exact(strips)[0], axis=1)
    close(compute("Linear", PLAIN, x, strips, nz=[1]), exact(x) @ matrix.T)


@pytest.mark.parametrize(("dtype", "width"), [(torch.float16, 16), (torch.int8, 32)])
def test_the_nz_layout(dtype, width):
    matrix = integers(17, 40, dtype=dtype)
    strips = to_nz(matrix)
    assert strips.shape == (-(-40 // width), 32, width)
    assert all(strips[c // width, r, c % width] == matrix[r, c] for r, c in np.ndindex(17, 40))
    assert strips.count_nonzero() == matrix.count_nonzero()
    assert torch.equal(from_nz(strips)[:17, :40], matrix)


@pytest.mark.parametrize(
    ("params", "shapes", "dtypes", "on_910b", "on_950"),
    [
        (PLAIN, "2,8;4,9", "float16", "I:DIM", "I:DIM"),
        (PLAIN, "2,8;1,4,8", "float16", "I:DIM_NUM", "I:DIM_NUM"),
        (PLAIN, "2,8;4,8", "float", "ok", "I:INI_MATCH"),
        ({}, "2,8;4,8", "float16", "I:IN_NUM", "I:IN_NUM"),
        ({}, "2,8;4,8;2,4", "float16", "I:DIM", "I:DIM"),
        ({}, "2,2,8;2,4,8;2,4", "bf16;bf16;float", "ok", "I:DIM_NUM"),
        ({"enAccum": True}, "2,8;4,8;2,4", "float16", "C:PARAM", "C:PARAM"),
        ({**PLAIN, "enAccum": True}, "2,8;4,8;2,4", "bf16;bf16;float", "ok", "C:PARAM"),
    ],
)
def test_rules(params, shapes, dtypes, on_910b, on_950):
    assert ending("Linear", params, shapes, dtypes) == on_910b
    assert ending("Linear", params, shapes, dtypes, "Ascend950") == on_950
