import hashlib

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farm.tensors.draws import Draws
from farm.tensors.dtypes import HIFLOAT8, cast, raw_bytes, same_bits

DRAWS = {
    "float32": lambda d: d.uniform((7, 33), -5, 5),
    "float16": lambda d: d.uniform((7, 33), -5, 5, torch.float16),
    "bfloat16": lambda d: d.uniform((7, 33), 0, 1e-3, torch.bfloat16),
    "hifloat8": lambda d: d.uniform((99,), -5, 5, HIFLOAT8).view(torch.uint8),
    "int8, wrapping": lambda d: d.uniform((99,), -1000, 1000, torch.int8),
    "several blocks": lambda d: d.uniform((3, 50_001), -2, 2, torch.float16),
    "normal": lambda d: d.normal((999,), -1, 3, torch.float16),
    "integers": lambda d: d.integers((99,), -3, 1000),
    "permutation": lambda d: d.permutation(99),
}


def digests():
    tensors = {name: draw(Draws(0, "0123456789abcdef").fork(1)) for name, draw in DRAWS.items()}
    return {
        n: hashlib.sha256(raw_bytes(t).numpy().tobytes()).hexdigest()[:12]
        for n, t in tensors.items()
    }


def test_the_bits_are_pinned():
    """They are the same on every platform. If they change, raise `draws.VERSION`."""
    assert digests() == {
        "float32": "80943a326c18",
        "float16": "567c7d69271f",
        "bfloat16": "391245f3b5d9",
        "hifloat8": "cd296682963c",
        "int8, wrapping": "410722c78218",
        "several blocks": "8d5e4f9beb86",
        "normal": "62648150e656",
        "integers": "92061c0b2b73",
        "permutation": "a25c6f06784f",
    }


def test_a_fork_is_untouched_by_what_else_is_drawn():
    busy = Draws(0, "id")
    busy.uniform((9,))
    busy.fork(0).uniform((9,))
    assert same_bits(busy.fork(1).uniform((9,)), Draws(0, "id").fork(1).uniform((9,)))
    others = [Draws(0, "id", 1), Draws(0, "id", 2), Draws(1, "id", 1), Draws(0, "other", 1)]
    assert len({each.uniform(()).item() for each in others}) == 4


@given(st.integers(-1000, 1000), st.integers(0, 1000), st.sampled_from(["uniform", "normal"]))
def test_values_lie_in_their_range(low, span, distribution):
    x = getattr(Draws(low, span), distribution)((50,), low, low + span)
    assert low <= x.min() <= x.max() <= low + span


def test_the_blocks_of_a_large_tensor_are_uniform_and_unrelated():
    blocks = Draws(0).uniform((8, 1 << 16))
    assert torch.histc(blocks, 16, 0, 1).tolist() == pytest.approx([1 << 15] * 16, rel=0.03)
    assert (blocks.corrcoef() - torch.eye(8)).abs().max() < 0.02


def test_ranges_behave_as_in_atbs_runner():
    assert not Draws(0).uniform((99,), 0, 1, torch.int32).any()
    assert Draws(0).uniform((99,), -2, 2, torch.int32).unique().tolist() == [-1, 0, 1]
    assert Draws(0).uniform((99,), -torch.inf, torch.inf).isnan().all()
    assert cast(Draws(0).uniform((9,), 4, 4, HIFLOAT8), torch.float32).tolist() == [4] * 9
