import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.maths import close, compute, draw, ending, exact


@given(st.permutations(range(4)))
def test_transpose(perm):
    x = draw(2, 3, 4, 5)
    close(compute("Transpose", {"perm": perm}, x), exact(x).transpose(perm), 0)


@pytest.mark.parametrize("axis", [1, -2])
def test_concat(axis):
    x, y = draw(2, 3, 4), draw(2, 5, 4)
    close(compute("Concat", {"concatDim": axis}, x, y), np.concatenate(exact(x, y), axis), 0)


def test_rules():
    assert ending("Transpose", {"perm": [0, -1]}, "2,3") == "I:PARAM"
    assert ending("Transpose", {"perm": [1, 0]}, "2,3,4") == "I:PARAM"
    assert ending("Concat", {"concatDim": 2}, "2,3;2,3") == "I:PARAM"
    assert ending("Concat", {}, "2,3;2,4") == "I:DIM"
    assert ending("Concat", {}, "2,3;2,3", "int32") == "I:INI_MATCH"
    assert ending("Concat", {}, "2,3;2,3", "int32", "Ascend950") == "ok"
