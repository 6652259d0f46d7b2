"""One sweep of 300 cases, among which every kind of fault."""

import json

import pytest

from tests.support.command import spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, attempts, by_name, faulty_row, results

STOPPERS = {
    "segfault": "crashed",
    "abort": "crashed",
    "exit": "crashed",
    "sys_exit": "crashed",
    "kill": "crashed",
    "hang": "timeout",
    "hang_with_gil": "timeout",
    "fork_and_hang": "timeout",
    "allocation": "oom",
    "hog": "oom",
}
WRONG_ANSWERS = ["wrong", "nan", "broadcastable", "zeroes_inputs"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    rows = [faulty_row(f"sound{number}") for number in range(300)]
    for position, fault in enumerate([*STOPPERS, *WRONG_ANSWERS]):
        cells = {"DataGenType": "zero;zero"} if fault == "nan" else {}
        rows[20 * position + 7] = faulty_row(fault, fault=fault, cells=cells)
    rows[3] = faulty_row("sound_with_a_fork", fault="fork")
    write_rows(folder / "rows.csv", rows)
    (folder / "job.yaml").write_text("cases: rows.csv\nmemory_limit_gb: 0.7\ntimeout: 4")
    arguments = ["--workers", 2, "--results", folder, "--format", "json", *FAULTY[:2]]
    return spawn("run", folder / "job.yaml", *arguments), folder


def test_each_fault_falls_on_its_own_case_and_on_no_other(sweep):
    done, folder = sweep
    rows = results(folder)
    assert len(rows) == 300
    not_passed = {row["case_name"]: row["status"] for row in rows if row["status"] != "passed"}
    assert not_passed == STOPPERS | dict.fromkeys(WRONG_ANSWERS, "failed")
    assert done.returncode == 1


def test_stdout_holds_the_json_alone(sweep):
    assert json.loads(sweep[0].stdout)["counts"]["passed"] == 286


def test_no_neighbour_runs_twice(sweep):
    sound = [row for row in attempts(sweep[1]) if row["case_name"].startswith("sound")]
    assert [(row["attempt"], row["flaky"]) for row in sound] == [(1, False)] * 286


def test_the_stack_and_the_last_output_are_kept(sweep):
    rows = by_name(results(sweep[1]))
    assert "last words" in rows["segfault"]["log"]
    assert "Segmentation fault" in rows["segfault"]["reason"]
    for fault in ("segfault", "abort", "hang", "hang_with_gil"):
        assert "faulty.py" in rows[fault]["log"]


def test_a_death_that_leaves_no_trace_is_blamed_only_when_it_repeats(sweep):
    kills = [row for row in attempts(sweep[1]) if row["case_name"] == "kill"]
    assert [(row["purpose"], row["final"]) for row in kills] == [("first", False), ("rerun", True)]


def test_the_only_provider_of_the_plugin_is_tested_without_being_named(sweep):
    assert json.loads(sweep[0].stdout)["provider"] == "faulty"
    assert {row["provider"] for row in results(sweep[1])} == {"faulty"}
