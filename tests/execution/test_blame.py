import os
import sys

import pytest
import torch

import farm
from tests.support.rows import add_row, run_row

EXITS = []


@farm.implementation("ElewiseOperation", provider="blamed")
def add(inputs, params):
    if params["does"] == "run out":
        raise torch.OutOfMemoryError("the pool is empty")
    if not (child := os.fork()):
        sys.exit(3) if params["does"] == "exit" else int("not a number")
    EXITS.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return [inputs[0] + inputs[1]]


def test_torchs_own_out_of_memory_error_is_oom_whatever_its_words():
    assert run_row(add_row(params={"does": "run out"}), provider="blamed").status == "oom"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("does", "status"), [("exit", 3), ("raise", 1)])
def test_a_forked_child_ends_where_it_leaves_the_kernel(does, status):
    EXITS.clear()
    assert run_row(add_row(params={"does": does}), provider="blamed").status == "passed"
    assert set(EXITS) == {status}
