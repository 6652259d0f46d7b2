import os
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from farm.errors import FarmError, describe_exit
from farm.process.command import run_command
from farm.process.worker import Worker, WorkerEnded


@pytest.fixture
def worker():
    with closing(Worker(env={"GREETING": "hello"})) as worker:
        yield worker


def test_a_child_keeps_its_state_until_it_ends(worker):
    assert worker.call(os.getenv, "GREETING", timeout=60) == "hello"
    first = worker.call(os.getpid, timeout=60)
    with pytest.raises(FarmError, match="ValueError"):
        worker.call(int, "x", timeout=60)
    assert worker.call(os.getpid, timeout=60) == first
    with pytest.raises(WorkerEnded, match="was killed by SIGABRT"):
        worker.call(os.abort, timeout=60)
    assert "Fatal Python error: Aborted" in worker.take_log()
    assert worker.call(os.getpid, timeout=60) != first


def test_a_child_that_hangs_is_stopped_and_leaves_its_stack(worker):
    worker.call(os.getpid, timeout=60)
    with pytest.raises(WorkerEnded, match=r"was stopped after 0\.1 s") as ended:
        worker.call(time.sleep, 60, timeout=0.1)
    assert ended.value.timed_out
    assert "_answer_calls" in worker.take_log()


def test_a_copy_that_a_call_forks_does_not_answer(worker):
    assert worker.call(os.fork, timeout=60) != 0
    assert worker.call(abs, -3, timeout=60) == 3


def test_closing_ends_whatever_the_child_started():
    with closing(Worker()) as worker:
        command = "setsid sleep 60 >/dev/null 2>&1 & echo $!"
        daemon = psutil.Process(int(worker.call(subprocess.getoutput, command, timeout=60)))
    assert not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE


def test_a_plain_answer_cannot_name_code():
    with closing(Worker(plain_answers=True)) as worker, pytest.raises(FarmError, match="pathlib"):
        worker.call(Path, "a", timeout=60)


def test_a_real_time_signal_is_named_by_its_number():
    number = signal.SIGRTMIN + 3
    assert describe_exit(-number) == f"was killed by signal {number}"
    assert run_command(["bash", "-c", f"kill -{number} $$"], None, 60).code == -number


def test_a_command_can_give_its_whole_output_apart_from_its_errors():
    finished = run_command(["bash", "-c", "seq 50000; echo oops >&2"], None, 60, capture=True)
    assert (len(finished.output.split()), finished.last_line) == (50000, "oops")
