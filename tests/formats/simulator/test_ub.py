"""The logs here are made up, since no raw UB log is public."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from farm.formats.simulator.logs.lines import Log
from farm.formats.simulator.logs.ub import replay
from farm.tensors.dtypes import raw_bytes
from tests.support.camodel import sim
from tests.support.command import invoke


def write(cycle, address, tensor):
    words = raw_bytes(tensor).numpy().view("<u4")
    cells = [f"Address {address + 4 * n:08x} = [{word:08x}]" for n, word in enumerate(words)]
    rows = ("  ".join(cells[start : start + 3]) for start in range(0, len(cells), 3))
    return f"[info] [{cycle:010d}] RV_VSTI, pc: 0x1000, id: 3\n[info] " + "\n   ".join(rows) + "\n"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "core0.veccore0.ub.wr_log.dump"


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8", "uint16", "int64"])
def test_each_dtype_is_decoded_and_the_last_write_wins(log, dtype):
    due = torch.arange(1, 17).to(getattr(torch, dtype))
    log.write_text(write(5, 0x200, torch.zeros_like(due)) + write(9, 0x200, due))
    golden = log.with_name("golden.bin")
    golden.write_bytes(raw_bytes(due).numpy().tobytes())
    check = ("ub", log.parent, "--address", "0x200", "--dtype", dtype, "--expected", golden)
    assert sim(*check)[0]["status"] == "passed"
    assert sim(*check, "--until", 8, status=1)[0]["diagnosis"] == "all_zero"


def test_the_right_hand_digits_are_the_lower_element(log):
    log.write_text("Address 00000000 = [40003c00]\n")
    assert [cell["value"] for cell in sim("ub", log, "--dtype", "half", "--count", 2)] == [1, 2]


@pytest.mark.parametrize("written", [0, 3])
def test_an_unwritten_address_fails_even_where_zero_is_due(log, written):
    log.write_text(write(1, 0, torch.zeros(4)[:written]))
    (record,) = sim("ub", log, "--values", "0,0,0,0", status=1)
    assert f"{4 - written} of 4 elements were never written" in record["reason"]
    assert record["error_ratio"] > 1


def test_a_wrong_region_is_diagnosed(log):
    due = torch.linspace(1, 9, 256)
    log.write_text(write(1, 0, due * 2))
    np.save(log.with_name("due.npy"), due.numpy())
    (record,) = sim("ub", log, "--expected", log.with_name("due.npy"), status=1)
    assert record["diagnosis"] == "scaled"


@pytest.mark.parametrize("name", ["due.bin", "due.npy", "due.txt"])
@pytest.mark.parametrize("content", [None, b"", b"\xff\x00\x93"])
def test_unreadable_expectations_are_refused(log, name, content):
    log.write_text(write(1, 0, torch.ones(4)))
    if content is not None:
        log.with_name(name).write_bytes(content)
    result = invoke("sim", "ub", log, "--expected", log.with_name(name))
    assert result.exit_code == 2
    assert name in result.stderr


PIECES = ["Address ", "00000004", "f" * 17, " = [", "40c00000", "]", "\n", "[info] [7]", "0x"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30))
def test_no_text_marks_more_than_its_cells_as_written(log, pieces):
    text = "".join(pieces) + "\nAddress 00000008 = [01020304]\nAddress 00000000 = [0102"
    log.write_text(text)
    read = Log(log)
    region = replay(read, 0, 12)
    assert (region.data[8:], region.written[:4]) == (b"\4\3\2\1", bytes(4))
    assert read.cut
