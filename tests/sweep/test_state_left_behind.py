"""One sweep, with default settings, in which a row spoils the later rows of its executor."""

import json

import pytest

from tests.support.command import spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, attempts, by_name, faulty_row, results


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    faults = {"before": None, "culprit": "spoil", "victim1": "victim", "wrong": "wrong"}
    faults["victim2"] = "victim"
    rows = [faulty_row(name, fault=fault) for name, fault in faults.items()]
    arguments = [*FAULTY, "--workers", 1, "--dump-on-fail", "--results", folder, "--format", "json"]
    return spawn("run", write_rows(folder / "rows.csv", rows), *arguments), folder


def test_the_sweep_fails_and_names_the_row_that_left_the_state(sweep):
    failures = by_name(json.loads(sweep[0].stdout)["failures"])
    assert (sweep[0].returncode, list(failures)) == (1, ["culprit", "wrong"])
    assert "victim1 (rows.csv:4) and 1 more passed without it" in failures["culprit"]["reason"]


def test_the_victims_are_not_blamed(sweep):
    for victim in map(by_name(results(sweep[1])).get, ("victim1", "victim2")):
        assert (victim["status"], victim["order_dependent"]) == ("passed", True)
        assert "culprit (rows.csv:3)" in victim["reason"]
        assert not victim["flaky"]


def test_a_true_failure_keeps_its_first_result_and_its_dumps(sweep):
    first, *rechecks = [row for row in attempts(sweep[1]) if row["case_name"] == "wrong"]
    assert first["final"]
    assert first["artifacts"]
    assert {(row["purpose"], row["status"]) for row in rechecks} == {("recheck", "failed")}
    assert first["pid"] not in {row["pid"] for row in rechecks}
