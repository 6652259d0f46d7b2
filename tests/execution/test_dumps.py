import io

import numpy as np
import pytest
import torch

from farm.execution.dumps import with_dumps
from farm.outcome import Outcome, Status
from farm.settings import DumpSettings

X = torch.arange(6, dtype=torch.float16).view(2, 3)


def dumped(status=Status.PASSED, inputs=(X,), **settings):
    return with_dumps(
        Outcome(status), DumpSettings(**settings), inputs=inputs, outputs=[X], expected=[X.float()]
    )


def test_only_the_roles_asked_for_are_dumped():
    assert dumped().artifacts == {}
    assert dumped(roles=["in", "golden"], inputs=[None, X.T]).artifacts == {
        "input_1_float16_shape_3x2.bin": X.T.contiguous().numpy().tobytes(),
        "golden_0_float32_shape_2x3.bin": X.float().numpy().tobytes(),
    }


def test_on_fail_dumps_everything_of_a_failure_and_nothing_of_a_pass():
    assert len(dumped(Status.FAILED, on_fail=True).artifacts) == 3
    assert dumped(on_fail=True).artifacts == {}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e5m2, torch.bool, torch.int64])
@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[0, 1], lambda x: x[:0]])
def test_npy_and_pt_load_without_pickle(dtype, view):
    x = view(X.to(dtype))
    (npy,) = dumped(roles=["in"], inputs=[x], format="npy").artifacts.values()
    (pt,) = dumped(roles=["in"], inputs=[x], format="pt").artifacts.values()
    assert np.load(io.BytesIO(npy)).tolist() == x.float().tolist()
    loaded = torch.load(io.BytesIO(pt), weights_only=True)
    assert (loaded.dtype, loaded.float().tolist()) == (dtype, x.float().tolist())


def test_print_gives_text():
    text = dumped(roles=["out"], format="print").artifacts["output_0_float16_shape_2x3.txt"]
    assert text == b"[[0. 1. 2.]\n [3. 4. 5.]]\n"


def test_what_exceeds_the_budget_is_left_out_and_named():
    outcome = dumped(roles=["in", "out"], inputs=[torch.zeros(1 << 20)], budget_mb=1)
    assert list(outcome.artifacts) == ["output_0_float16_shape_2x3.bin"]
    assert outcome.details == {"dumps_over_budget": ["input_0_float32_shape_1048576.bin"]}
