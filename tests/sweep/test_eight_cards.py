"""One sweep of ATB's own collectives on a host with eight cards, of which one does not start."""

import json
import socket
from pathlib import Path

import pytest

from tests.support import ascend
from tests.support.command import invoke, spawn
from tests.support.rows import row, write_rows
from tests.support.sweeps import results


def semaphores():
    return set(Path("/dev/shm").glob("sem.[hl]ccl*"))


def all_reduce(backend, width):
    params = {"rank": 0, "rankSize": 2, "allReduceType": "sum", "backend": backend}
    return row("AllReduce", params, f"4,{width}", CaseName=f"{backend}{width}")


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder, before = tmp_path_factory.mktemp("eight_cards"), semaphores()
    rows = [all_reduce(backend, width) for backend in ("lccl", "hccl") for width in (32, 64)]
    arguments = ["--provider", "atb", "--isolate", "all", "--results", folder]
    env = ascend.environment(count=8, sick=3, sickness="open")
    done = spawn("run", write_rows(folder / "rows.csv", rows), *arguments, env=env)
    return done, folder, semaphores() - before


def test_groups_on_one_host_do_not_meet_each_other(sweep):
    done, folder, _ = sweep
    assert [(row["status"], row["reason"]) for row in results(folder)] == [("passed", None)] * 4
    assert len({row["device_id"] for row in results(folder)}) > 1
    assert done.returncode == 0


def test_the_card_that_does_not_start_is_quarantined(sweep):
    cards = json.loads(invoke("info", "--results", sweep[1], "--format", "json").stdout)
    unfit = {card["device_id"]: card["state"] for card in cards if card["state"] != "ready"}
    assert unfit == {f"{socket.gethostname()}:npu:3": "quarantined"}
    assert "507033" in sweep[0].stderr


def test_the_killed_ranks_leave_no_semaphore(sweep):
    assert not sweep[2]
