import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from farm.devices.cpu import Cpu
from farm.errors import TooLarge
from farm.execution import memory

MIB = 1 << 20


@pytest.fixture(autouse=True)
def host_with_100_mib(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(memory, "available_memory", lambda: 100 * MIB)


def claim(mib):
    memory.check_fits(Cpu(), elements=0, nbytes=0, working_bytes=mib * MIB)


def case(owner, mib, while_waiting=lambda: pytest.fail("the case had to wait")):
    with memory.sharing_the_host(owner, while_waiting):
        claim(mib)


def test_cases_that_fit_only_one_at_a_time_take_turns():
    waiting = Event()
    with ThreadPoolExecutor() as threads:
        with memory.sharing_the_host("first", lambda: None):
            claim(60)
            second = threads.submit(case, "second", 60, waiting.set)
            assert waiting.wait(30)
            assert not second.done()
        second.result(30)


@pytest.mark.parametrize(("owner", "mib"), [("another", 40), ("gang", 60)])
def test_a_case_that_fits_beside_another_or_shares_its_claim_does_not_wait(owner, mib):
    with ThreadPoolExecutor() as threads, memory.sharing_the_host("gang", lambda: None):
        claim(60)
        threads.submit(case, owner, mib).result(30)


def test_a_case_that_can_never_fit_is_refused_at_once():
    with memory.sharing_the_host("first", lambda: None):
        claim(60)
        with pytest.raises(TooLarge, match="host memory"):
            case("second", 200)


def test_the_claim_of_a_killed_process_is_void(tmp_path):
    program = (
        "import os, tempfile; from farm.execution.memory_queue import Ticket\n"
        f"tempfile.tempdir = {str(tmp_path)!r}; ticket = Ticket('dead', print, lambda: 1 << 40)\n"
        "ticket.wait_for(90 << 20); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -9
    assert list(tmp_path.glob("*/*-dead-*"))
    case("next", 60)
    assert not list(tmp_path.glob("*/*-dead-*"))
