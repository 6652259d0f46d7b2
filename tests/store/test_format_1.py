"""A store of format version 1, which every later version must open whole. Never rewrite it."""

import json
import shutil
from pathlib import Path

import pytest

from farm.formats.restore import restore_case
from farm.job.model import job_model
from farm.store.devices import withdrawn
from farm.store.layout import Store
from farm.store.reading import read_results
from tests.support.command import invoke

RESULTS = [
    ("default", "Imported", "7e3e56760f7b3aa9", "passed"),
    ("default", "AddFloat16", "6bd337ba228de127", "passed"),
    ("default", "SoftmaxNoAxes", "2ceaa24b71911c49", "passed"),
    ("default", "AddPerf", "7fdf81027a8a8ddb", "passed"),
    ("default", "AddBf16", "5cdb2861858c92ec", "invalid"),
    ("default", "relu_f16", "7b83c54c4d31abea", "passed"),
    ("branch", "AddFloat16", "6bd337ba228de127", "passed"),
    ("branch", "AddFloat16", "6bd337ba228de127", "failed"),
    ("killed", "AddFloat16", "6bd337ba228de127", "passed"),
    ("killed", "AddBf16", "5cdb2861858c92ec", "invalid"),
]


@pytest.fixture
def store(tmp_path):
    return Store(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "store"))


def ask(store, *command):
    done = invoke(*command, "--results", store.root, "--format", "json")
    assert "Warning" not in done.stderr
    return json.loads(done.stdout)


def test_every_result_is_there(store):
    query = "SELECT track, case_name, case_id, status FROM results ORDER BY started_at, row_id"
    assert [tuple(row.values()) for row in ask(store, "sql", query)] == RESULTS
    assert [run.state for run in store.runs()] == ["complete"] * 4 + ["incomplete"]


def test_its_rows_and_jobs_are_read_again_to_the_same_ids(store):
    for run in store.runs()[1:]:
        assert job_model().model_validate(run.job).track == run.track
        for record in read_results(store, run).to_pylist():
            if record["status"] != "invalid":
                assert restore_case(store.blob, record).case_id == record["case_id"]


def test_its_decisions_still_hold(store):
    assert ask(store, "regressions", "--track", "branch") == []
    notes = [change["note"] for change in ask(store, "regressions", "--track", "branch", "--all")]
    assert notes == [
        "on purpose"
    ]  # It was accepted as a failure and as an error, and is one fault.
    assert [entry.device_id for entry in withdrawn(store)] == ["node7:npu:3"]


def test_its_failure_replays_to_the_same_error(store):
    stored = read_results(store, store.find("latest", "branch")).to_pylist()[0]
    (replayed,) = ask(store, "replay", "AddFloat16", "--track", "branch")
    assert (replayed["status"], replayed["error_ratio"]) == ("failed", stored["error_ratio"])
