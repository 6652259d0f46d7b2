"""One sweep with retries, known failures, perf rows, a setup script and two targets."""

import json

import pytest

from tests.support.command import spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, attempts, by_name, faulty_row, results

JOB = """
cases: rows.csv
retries: 1
setup: set_env.sh
env: {SHOWN: "${FROM_SCRIPT}/env"}
timing: {budget_s: 0.05}
known_failures:
  - {case: known*, dtype: half, reason: tail bug, expires: 2999-01-01}
  - {case: wrong, soc: Ascend950, reason: another SoC, expires: 2999-01-01}
  - {case: lapsed, reason: long ago, expires: 2001-01-01}
"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retries")
    perf = {"TestType": "Performance"}
    rows = [
        faulty_row("spoiler", fault="spoil"),
        faulty_row("victim", fault="victim"),
        faulty_row("once", fault="wrong_once", marker=str(folder / "marker")),
        faulty_row("wrong", fault="wrong"),
        faulty_row("lapsed", fault="wrong"),
        faulty_row("known_bad", fault="wrong"),
        faulty_row("known_good"),
        faulty_row("env", ledger=str(folder / "ledger"), variable="SHOWN"),
        faulty_row("perf1", cells=perf),
        faulty_row("perf2", cells=perf),
        faulty_row("malformed", cells={"InShape": "16,x;16,64"}),
        faulty_row("other_soc", cells={"SocVersion": "Ascend310P"}),
        faulty_row("unheard_of", cells={"OpName": "UnheardOfOperation"}),
    ]
    write_rows(folder / "rows.csv", rows)
    (folder / "set_env.sh").write_text("export FROM_SCRIPT=script\n")
    (folder / "job.yaml").write_text(JOB)
    arguments = ["--workers", 1, "--baseline", "torch", "--label", "commit=1f3a", *FAULTY]
    done = spawn("run", folder / "job.yaml", *arguments, "--results", folder, "--format", "json")
    return json.loads(done.stdout), folder


def names(rows):
    return sorted(row["case_name"] for row in rows)


def test_every_attempt_is_stored_and_a_retry_gets_a_fresh_process(sweep):
    first, second = [row for row in attempts(sweep[1]) if row["case_name"] == "once"]
    assert (first["status"], first["final"]) == ("failed", False)
    assert (second["status"], second["final"], second["flaky"]) == ("passed", True, True)
    assert first["pid"] != second["pid"]


def test_the_row_that_left_state_fails_in_place_of_its_victim(sweep):
    rows = by_name(results(sweep[1]))
    assert names(sweep[0]["order_dependent"]) == ["victim"]
    assert (rows["victim"]["status"], rows["victim"]["flaky"]) == ("passed", False)
    assert "left state behind in its process: victim (rows.csv:3)" in rows["spoiler"]["reason"]
    assert not rows["wrong"]["flaky"]


def test_known_failures_are_stored_as_they_turn_out_and_fail_nothing(sweep):
    summary, folder = sweep
    assert by_name(results(folder))["known_bad"]["status"] == "failed"
    assert names(summary["known_failures"]) == ["known_bad"]
    assert names(summary["now_passing"]) == ["known_good"]
    assert names(summary["failures"]) == ["lapsed", "malformed", "spoiler", "wrong"]
    assert [entry["case"] for entry in summary["expired"]] == ["lapsed"]


def test_func_and_perf_cases_never_share_a_process(sweep):
    pids = {"func": set(), "perf": set()}
    for row in attempts(sweep[1]):
        pids[row["kind"]] |= {row["pid"]} - {None}
    assert pids["func"]
    assert pids["perf"]
    assert not pids["func"] & pids["perf"]


def test_results_say_that_they_ran_on_the_cpu(sweep):
    places = {(row["soc"], row["device"], row["target_soc"]) for row in results(sweep[1])}
    assert places == {("cpu", "cpu", "Ascend910B")}


def test_a_perf_case_is_checked_and_timed_beside_its_baseline(sweep):
    row = by_name(results(sweep[1]))["perf1"]
    assert row["error_ratio"] <= 1
    ratio = row["baseline_latency_us"] / row["latency_us"]
    assert row["speedup"] == (None if row["disturbed"] else pytest.approx(ratio))
    assert len(row["samples_us"]) >= 5


def test_rows_that_cannot_run_still_get_a_result(sweep):
    rows = by_name(results(sweep[1]))
    assert rows["malformed"]["status"] == "invalid"
    assert "rows.csv:12: InShape" in rows["malformed"]["reason"]
    assert rows["other_soc"]["status"] == "skipped"
    assert rows["unheard_of"]["status"] == "unsupported"
    assert "UnheardOf" in rows["unheard_of"]["reason"]


def test_setup_scripts_and_env_reach_the_executor(sweep):
    assert (sweep[1] / "ledger").read_text().split()[2] == "script/env"
