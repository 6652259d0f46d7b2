"""Nothing that a plugin does to the whole process may reach a golden."""

from contextlib import ExitStack
from unittest.mock import patch

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from farm.providers.plugins import REFERENCES
from tests.support import rows, ttk
from tests.support.planting import passes, run_with, why_it_fails

SOFTMAXES = [
    rows.row("Softmax", {"axes": [-1]}, "4,8", "float"),
    ttk.e2e("torch.Tensor.softmax", "((4,8),)", attributes="{'dim':-1}"),
]


def wrong(x, *args, **kwargs):
    return x.sigmoid()


class WrongFunction(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return (wrong if function.__name__ == "softmax" else function)(*args, **(kwargs or {}))


class WrongKernel(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return (wrong if "softmax" in function.__name__ else function)(*args, **(kwargs or {}))


@pytest.mark.parametrize("cells", SOFTMAXES)
@pytest.mark.parametrize(
    "change", [lambda: patch.object(torch.Tensor, "softmax", wrong), WrongFunction, WrongKernel]
)
@pytest.mark.parametrize("when", ["at import", "in the kernel"])
def test_a_replaced_function_does_not_reach_the_golden(cells, change, when):
    pending = [change]
    with ExitStack() as stack:

        def kernel(inputs, params):
            if pending:
                stack.enter_context(pending.pop()())
            return [inputs[0].softmax(-1)]

        if when == "at import":
            stack.enter_context(pending.pop()())
        why_it_fails(kernel, cells)
        why_it_fails(kernel, cells)
    passes(kernel, cells)


def test_the_torch_provider_tests_what_a_plugin_assigned_over_torch():
    with patch.object(torch, "softmax", wrong):
        cells = ttk.e2e("torch.softmax", "((4,8),)", attributes="{'dim':-1}")
        assert ttk.run_row(cells, allow_packages=["mine"]).status == "failed"


@pytest.mark.parametrize(
    "cells",
    [
        ttk.e2e("torch.matmul", "((16,64),(64,16))"),
        rows.row("Linear", {"hasBias": False, "transposeB": False}, "16,64;64,16"),
    ],
)
def test_autocast_does_not_reach_the_golden(cells):
    with torch.autocast("cpu"):
        why_it_fails(lambda x, _: [(x[0].float() @ x[1].float()).to(x[0].dtype)], cells)
        assert torch.is_autocast_enabled("cpu")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradients_are_due_whatever_mode_a_plugin_left(mode):
    with mode():
        outcome = run_with(lambda x, _: [x[0].sin()], ttk.e2e("torch.sin.backward", "((4,8),)"))
    assert outcome.status == "failed"


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_no_row_passes_once_a_kernel_of_torch_itself_is_replaced():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("special_airy_ai", wrong, "CPU")
        outcome = run_with(lambda x, _: [wrong(x[0])], ttk.e2e("torch.special.airy_ai", "((4,),)"))
    assert (outcome.status, "aten/special_airy_ai" in outcome.reason) == ("error", True)


def test_a_row_that_one_call_gives_both_sides_of_checks_only_itself():
    def double(inputs, params):
        return [inputs[0] * 2]

    assert ttk.run_row(ttk.e2e("torch.add")).judged_by == "itself"
    assert ttk.run_row(ttk.e2e("torch.add"), golden_mode="Promote").judged_by == "provider"
    assert rows.run_row(rows.add_row()).judged_by == "provider"
    cells = rows.row("Doubling", {}, "4,8")
    with patch.dict(REFERENCES, {"DoublingOperation": double}):
        assert rows.run_row(cells).judged_by == "itself"
        assert passes(double, cells).judged_by == "itself"
        assert passes(lambda x, _: [x[0] + x[0]], cells).judged_by == "provider"
