"""One run that is stopped in every way there is, and resumed each time."""

import resource
import signal
import uuid
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from farm.store.layout import Store
from tests.support.command import invoke, spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, Turnstile, faulty_row, results, start, stored, wait_until

ROWS = 400


def survivors(token):
    """The processes that inherited a variable of the driver's."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_TOKEN") == token:
                found.append(process.cmdline())
    return found


@pytest.fixture
def turnstile(tmp_path):
    return Turnstile(tmp_path)


@pytest.fixture
def case_file(tmp_path, turnstile):
    ledger = str(tmp_path / "ledger")
    rows = [faulty_row(f"case{number}", ledger=ledger, **turnstile.param) for number in range(ROWS)]
    rows[0] = faulty_row("case0", ledger=ledger, daemon=["sleep", "600"])
    return write_rows(tmp_path / "rows.csv", rows)


def test_no_stop_loses_or_repeats_a_stored_result(tmp_path, case_file, turnstile):
    token = uuid.uuid4().hex
    arguments = ["run", case_file, *FAULTY, "--workers", 1]
    kept = {}

    def check_and_note():
        wait_until(lambda: not survivors(token), 30)
        ran = Counter(line.split()[0] for line in (tmp_path / "ledger").read_text().splitlines())
        assert all(ran[name] == times for name, times in kept.items())
        names = [row["case_name"] for row in results(tmp_path)]
        assert len(names) == len(set(names)) > len(kept)
        kept.update((name, ran[name]) for name in names)

    def begin():
        turnstile.let_through(40)
        driver = start(*arguments, "--results", tmp_path, env={"TEST_TOKEN": token})
        wait_until(lambda: stored(tmp_path) > len(kept) + 10)
        return driver

    for stop, status in ((signal.SIGKILL, -9), (signal.SIGINT, 3), (signal.SIGTERM, 3)):
        driver = begin()
        driver.send_signal(stop)
        output = driver.communicate(timeout=60)[0]
        assert (driver.returncode, "Traceback" in output) == (status, False), output
        assert Store(tmp_path).find().state == "incomplete"
        check_and_note()
        arguments = ["run", "--resume", "latest"]

    driver = begin()  # To a process, a limit on the size of its files is a full disk.
    resource.prlimit(driver.pid, resource.RLIMIT_FSIZE, (1000, 1000))
    turnstile.let_through(40)
    output = driver.communicate(timeout=60)[0]
    assert (driver.returncode, "Traceback" in output) == (3, False), output
    assert "the store could not be written" in output
    check_and_note()

    for change, cause in (("--seed=1", "seed"), ("--provider=torch", "provider")):
        refusal = invoke(*arguments, change, "--results", tmp_path)
        assert refusal.exit_code == 2
        assert f"its {cause} was" in refusal.stderr
    original = case_file.read_text()
    case_file.write_text(original.replace("16,64", "16,65", 2))
    assert "case files" in invoke(*arguments, "--results", tmp_path).stderr
    case_file.write_text(original)

    turnstile.let_through()
    done = spawn(*arguments, "--workers", 2, "--results", tmp_path, env={"TEST_TOKEN": token})
    assert done.returncode == 0
    check_and_note()
    assert len(kept) == ROWS
    assert [run.state for run in Store(tmp_path).runs()] == ["complete"]


def test_a_deadline_ends_the_sweep_even_in_the_middle_of_a_case(tmp_path):
    rows = write_rows(tmp_path / "rows.csv", [faulty_row("hang", fault="hang")])
    done = spawn("run", rows, *FAULTY, "--workers", 1, "--deadline", "8s", "--results", tmp_path)
    assert done.returncode == 3
    assert "reached its deadline" in done.stdout + done.stderr
    assert not stored(tmp_path)
