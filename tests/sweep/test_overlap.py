"""One sweep in which two executors share one card."""

import pytest

from farm.cases.model import Kind
from tests.support import ascend
from tests.support.command import spawn
from tests.support.rows import write_rows
from tests.support.sweeps import attempts, by_name, faulty_row, results

PLUGIN = """
import os, time
from pathlib import Path
import psutil, torch, farm
from tests.support import faulty

HERE = Path(__file__).parent

@farm.reference("ElewiseOperation")
def reference(inputs, params):
    \"\"\"The first row's golden is not done until another executor has run a kernel.\"\"\"
    with (HERE / "pids").open("a") as file:
        print(os.getpid(), file=file)
    while params["tag"] == "waits" and not (HERE / "ran").exists():
        time.sleep(0.01)
    return [inputs[0].float() + inputs[1].float()]

@farm.implementation("ElewiseOperation", provider="mine")
def add(inputs, params):
    running, pids = HERE / "running", HERE / "pids"
    assert not running.exists() or not psutil.pid_exists(int(running.read_text()))
    running.write_text(str(os.getpid()))
    (HERE / "ran").touch()
    others = [p for p in map(int, pids.read_text().split()) if p != os.getpid()]
    try:
        if params["tag"] in ("crowded", "timed") and any(map(psutil.pid_exists, others)):
            raise torch.OutOfMemoryError("NPU out of memory")
        time.sleep(0.02)
        return faulty.add(inputs, params)
    finally:
        running.unlink()
"""
LARGE = "1024,1024"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overlap")
    (folder / "plugin.py").write_text(PLUGIN)
    (folder / "job.yaml").write_text("executors_per_card: 2\nprovider: mine\nplugins: plugin.py")
    rows = [faulty_row("waits", LARGE), *(faulty_row(f"sound{n}", LARGE) for n in range(6))]
    rows.insert(3, faulty_row("wrong", LARGE, fault="wrong"))
    rows += [faulty_row("crowded", LARGE), faulty_row("crashes", LARGE, fault="segfault")]
    rows += [faulty_row("last", LARGE), faulty_row("timed", cells={"TestType": "Performance"})]
    write_rows(folder / "rows.csv", rows)
    arguments = ["job.yaml", "rows.csv", "--results", folder, "--timeout", 100]
    done = spawn("run", *arguments, cwd=folder, env=ascend.environment(count=1))
    assert (done.returncode, "% in kernels)" in done.stdout) == (1, True), done.stdout + done.stderr
    return folder


def test_each_fault_is_blamed_on_its_own_row_and_no_two_kernels_run_at_once(folder):
    found = {name: row["status"] for name, row in by_name(results(folder)).items()}
    assert found == dict.fromkeys(found, "passed") | {"wrong": "failed", "crashes": "crashed"}
    assert len(found) == 12


def test_one_executor_makes_a_golden_while_the_other_has_the_card(folder):
    rows = by_name(results(folder))
    assert len({row["device_id"] for row in rows.values()}) == 1
    assert 0.02 <= rows["waits"]["device_s"] < rows["waits"]["duration_s"]
    assert any(row["pid"] != rows["waits"]["pid"] for name, row in rows.items() if "sound" in name)


def test_a_row_that_lacked_memory_on_a_shared_card_runs_alone(folder):
    tries = [row for row in attempts(folder) if row["case_name"] == "crowded"]
    assert (tries[0]["status"], tries[-1]["status"], tries[-1]["flaky"]) == ("oom", "passed", False)


def test_a_timed_row_has_the_card_to_itself(folder):
    [timed] = [row for row in attempts(folder) if row["kind"] == Kind.PERF]
    assert timed["latency_us"]
