"""What a case claims, against what it really takes with all its guards."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import psutil
import pytest

from farm.execution import memory
from farm.execution.memory_queue import Ticket
from tests.support.rows import add_row, row, run_row

ROWS = {
    "tables": row(
        "DynamicNTK",
        {"outputType": 1},
        "4000;16,1024;16",
        "int32;float;int32",
        DataGenType="customize;customize;customize",
    ),
    "zeros": add_row(InShape="2048,4096;2048,4096", DataGenType="zero;zero"),
}


def claimed_and_taken(cells):
    run_row(add_row())
    before = psutil.Process().memory_info().rss
    with patch.object(Ticket, "wait_for") as claim, memory.sharing_the_host("case", print):
        assert run_row(cells).status == "passed"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    return max(call.args[0] for call in claim.call_args_list), peak - before


@pytest.mark.parametrize("name", ROWS)
def test_the_claim_covers_the_other_inputs_of_the_guards(name):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        claimed, taken = child.submit(claimed_and_taken, ROWS[name]).result()
    assert claimed / 3 < taken <= claimed
