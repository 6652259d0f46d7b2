import ctypes
import platform

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farm.operators import c_random
from tests.support.maths import close, compute
from tests.support.moving import create, ints

PROBS = torch.tensor([[0.0625, 0.5, 0.125, 0.25, 0.0625]]).half()
"""Sorted, the running sum is 0.5, 0.75, 0.875, 0.9375 and 1."""


def column(value, dtype=torch.float16):
    return torch.tensor([[value]], dtype=dtype)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's own rand")
@given(st.integers(0, 2**32 - 1))
def test_rand_is_glibcs(seed):
    libc = ctypes.CDLL(None)
    libc.srand(ctypes.c_uint(seed))
    assert c_random.rand(seed, 5) == tuple(libc.rand() for _ in range(5))


@pytest.mark.parametrize(("share", "index"), [(0.1, 1), (0.6, 3), (0.9, 2)])
def test_a_given_share_picks_from_the_nucleus(share, index):
    inputs = PROBS, ints([[4]]), column(0.9), column(share, torch.float32)
    params = {"topkToppSamplingType": 3, "logProbsSize": 4}
    picked, probability, logs = compute("TopkToppSampling", params, *inputs)
    assert (picked.item(), probability.item()) == (index, PROBS[0, index])
    close(logs[0], [*np.log(np.array([0.5, 0.25, 0.125]) / 0.875), -9999])


def test_a_seed_picks_by_its_first_random_number():
    # After srand(0) it is 0.84, which of the 0.75 that top-k leaves falls on the second token.
    picked, _ = compute("TopkToppSampling", {"topk": 2}, PROBS, column(1))
    assert picked.item() == 3


@pytest.mark.parametrize(("topk", "index"), [(1, 3), (2, 2)])
def test_the_race_runs_by_sorted_position_among_topk_plus_one(topk, index):
    inputs = PROBS, ints([[topk]]), column(1), torch.tensor([[1, 0.25, 0.01, 1e-4, 1e-4]]).half()
    assert compute("TopkToppSampling", {"topkToppSamplingType": 2}, *inputs)[0].item() == index


@pytest.mark.parametrize(("claimed", "settled"), [(0, 0), (1, 1), (2, 0)])
def test_only_an_equally_likely_token_may_stand_in(claimed, settled):
    op = create("TopkToppSampling", {"topkToppSamplingType": 1, "randSeeds": [0]})
    inputs = torch.tensor([[0.375, 0.375, 0.25]]).half(), ints([[2]]), column(0.5)
    actual = [ints([[claimed]]), inputs[0][:, [claimed]]]
    assert op.reconcile(inputs, actual, op.compute(*inputs))[0].item() == settled


def test_multinomial_rows_share_their_random_numbers():
    # After srand(0) they are 0.84 and 0.39. The last row's sum gets to neither.
    probs = torch.cat([PROBS, PROBS.flip(1), PROBS / 4])
    assert compute("Multinomial", {"numSamples": 2}, probs).tolist() == [[3, 1], [3, 2], [0, 0]]


def test_one_topp_may_serve_every_row():
    picked, _ = compute("TopkToppSampling", {"topk": 2}, PROBS.repeat(2, 1), column(1))
    assert picked.tolist() == [[3], [1]]
