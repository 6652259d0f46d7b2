"""`farm runs` and `farm cancel`, on runs that this process writes."""

import json
import socket

import pytest

from farm.store.control import current_user
from farm.store.layout import Store
from farm.store.writer import RunWriter
from tests.support.command import invoke
from tests.support.histories import git
from tests.support.rows import add_row, write_rows
from tests.support.stores import add_run, live_run, result
from tests.support.sweeps import start, wait_until


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def farm(store, *words):
    return invoke(*words, "--results", store.root)


def listed(store, *flags):
    return json.loads(farm(store, "runs", "--format", "json", *flags).stdout)


def test_running_sweeps_come_first_and_are_never_cut_off(store):
    job = {"address": "head:6379", "priority": 2}
    writer = live_run(store, [result()], track="nightly", planned=5, job=job)
    writer.show_activity(["a:npu:0", "a:npu:1", "b:npu:4"], ["ab-1"])
    for track in ("old", "new"):
        add_run(store, [result()], track=track)

    assert [each["track"] for each in listed(store)] == ["nightly", "new", "old"]
    assert [each["track"] for each in listed(store, "--limit", 1)] == ["nightly", "new"]
    assert [each["track"] for each in listed(store, "--track", "old")] == ["old"]
    [record] = listed(store, "--running")
    who = {"user": current_user(), "host": socket.gethostname()}
    assert (job | who | {"state": "running", "done": 1, "planned": 5}).items() <= record.items()
    table = farm(store, "runs").stdout
    assert all(text in table for text in ("1/5", "2 on a:npu, 1 on b:npu", "waits for ab-1"))
    assert len(farm(store, "runs", "--format", "csv").stdout.splitlines()) == 4


def test_an_empty_store_lists_nothing_and_an_unknown_track_is_refused(store):
    assert (listed(store), "no runs" in farm(store, "runs").stdout) == ([], True)
    add_run(store, [result()])
    assert farm(store, "runs", "--track", "nighty").exit_code == 2


@pytest.mark.parametrize("name", ["attempts.parquet", "run.json"])
def test_a_damaged_run_is_listed_as_incomplete(store, name):
    add_run(store, [result()])
    next(store.root.glob(f"runs/*/{name}")).write_text("damaged")
    [record] = listed(store)
    assert (record["state"], name in record["stopped_by"]) == ("incomplete", True)


def test_only_a_running_sweep_can_be_cancelled(store):
    add_run(store, [result()])
    for name, message in (("latest", "is not running"), ("../x", "has no run")):
        done = farm(store, "cancel", name)
        assert (done.exit_code, message in done.stderr) == (2, True)
    assert not list(store.root.rglob("cancel"))


def test_a_request_waits_for_its_driver_and_does_not_stop_the_next_one(store):
    writer = live_run(store, [result()], planned=2)
    done = farm(store, "cancel", "latest", "--wait", 0)
    assert (done.exit_code, "has not stopped yet" in done.stderr) == (3, True)
    assert writer.cancellation().startswith(f"it was cancelled by {current_user()}@")
    writer.finish("stopped")
    store.folder(writer.run.run_id).cancellation.write_text("late")
    assert RunWriter(store, writer.run).cancellation() is None


def test_a_sweep_is_cancelled_while_it_builds(store, tmp_path):
    repo = tmp_path / "repo"
    repo.mkdir()
    git(repo, "init", "--quiet")
    git(repo, "commit", "--quiet", "--allow-empty", "-m", "Begin")
    write_rows(tmp_path / "rows.csv", [add_row()])
    build = f"touch {tmp_path / 'building'}; sleep 600"
    source = {"repo": "repo", "build": build, "artifacts": ["x"], "cache": "cache"}
    (tmp_path / "job.yaml").write_text(json.dumps({"cases": "rows.csv", "source": source}))
    driver = start("run", tmp_path / "job.yaml", "--results", store.root)
    try:
        wait_until(lambda: (tmp_path / "building").exists() or driver.poll())
        assert farm(store, "cancel", "latest").exit_code == 0
        assert driver.wait() == 3
    finally:
        driver.kill()
        driver.communicate()
    assert "cancelled by" in store.find().stopped_by
