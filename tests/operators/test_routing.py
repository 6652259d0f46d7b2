import numpy as np
import pytest
import torch

from tests.support.maths import close, compute, draw, exact
from tests.support.moving import create, ints

COUNTING = torch.arange(1024, dtype=torch.int32)


@pytest.mark.parametrize(
    ("params", "due"),
    [
        ({"k": 1}, [5, 0, 0, 0, 0, 0]),
        ({"k": 2}, [5, 0, 0, 0, 1, 5]),
        ({"k": 1, "groupMultiFlag": 1, "n": 2}, [0, 0, 4, 4, 0, 0]),
    ],
)
def test_the_best_groups_stay_and_the_lower_wins_a_tie(params, due):
    x = torch.tensor([[5, 0, 4, 4, 1, 5]]).half()
    assert compute("GroupTopk", {"groupNum": 3, **params}, x, COUNTING).tolist() == [due]


ROUTER = {"groupNum": 4, "groupTopk": 2, "n": 2, "k": 3, "scale": 2.5}


def test_experts_are_picked_with_the_bias_and_weighed_without_it():
    x, bias = draw(5, 16), draw(16, low=0, high=1)
    copies, table = ints([2] * 16), torch.arange(32, dtype=torch.int32).view(16, 2)
    params = {**ROUTER, "enableExpertMapping": True}
    weights, names = compute("FusedAddTopkDiv", params, x, bias, copies, table)
    for token, logits in enumerate(exact(x)):
        sigmoid = 1 / (1 + np.exp(-logits))
        scores = sigmoid + exact(bias)
        groups = sorted(range(4), key=lambda g: -sum(sorted(scores[4 * g : 4 * g + 4])[-2:]))[:2]
        picked = sorted((e for e in range(16) if e // 4 in groups), key=lambda e: -scores[e])[:3]
        assert names[token].tolist() == [2 * expert + token % 2 for expert in picked]
        close(weights[token], 2.5 * sigmoid[picked] / sigmoid[picked].sum())


def test_a_router_may_break_a_tie_its_own_way_but_pick_no_worse_expert():
    op = create("FusedAddTopkDiv", {"isNorm": False})
    inputs = torch.tensor([[1, 1, 0.99]]).half(), torch.zeros(3).half()
    expected = op.compute(*inputs)
    for picked, settled in ((1, 1), (2, 0)):
        assert op.reconcile(inputs, [expected[0], ints([[picked]])], expected)[1] == settled


@pytest.mark.parametrize(
    ("local", "due"),
    [
        ([], [[0, 1, 2, 0, 1, 2], [2, 3, 5, 6], [1, 3, 5, 0, 2, 4]]),
        ([3, 0], [[0, 1, 2, 0, 0, 0], [2, 3], [1, 3, 4, 0, 0, 0], [3]]),
    ],
)
def test_gating_sorts_the_choices_by_expert(local, due):
    params = {"topkExpertNum": 2, "cumSumNum": 4, "deviceExpert": local}
    actual = compute("Gating", params, ints([2, 0, 2, 0, 3, 1]), COUNTING[:6])
    assert [output.tolist() for output in actual] == due
