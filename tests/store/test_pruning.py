import json

import pytest

from farm.store.folder import RunFolder
from farm.store.layout import Store
from tests.support.changes import around, changes, still_open
from tests.support.command import invoke
from tests.support.stores import add_run, add_series, live_run, records, result


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_it_shows_first_what_would_go(store):
    runs = add_series(store, status=["passed"] * 4)
    listed = records(store, "prune", "--keep", "2", status=0)
    assert [each["run_id"] for each in listed] == [run.run_id for run in runs[:2]]
    assert store.runs() == runs
    assert records(store, "prune", "--keep", "2", "--yes", status=0) == listed
    assert store.runs() == runs[2:]


def test_recent_and_running_runs_stay_and_so_does_each_tracks_latest(store):
    old = add_run(store, [result()])
    staying = [add_run(store, [result()], track="branch")]
    writer = live_run(store, [result()])
    staying += [writer.run, *(add_run(store, [result()], day=40_000 + n) for n in (0, 1))]
    assert [e["run_id"] for e in records(store, "prune", "--older-than", "30", "--yes")] == [
        old.run_id
    ]
    assert [run.run_id for run in store.runs()] == [run.run_id for run in staying]
    assert invoke("prune", writer.run.run_id, "--yes", "--results", store.root).exit_code == 2
    writer.finish()


def test_an_open_regression_outlives_pruning(store):
    add_series(store, error_ratio=[0.1] * 15 + [0.5] * 3)
    before = records(store, "regressions", status=1)
    assert len(records(store, "prune", "--keep", "1", "--yes")) == 5
    assert records(store, "regressions", status=1) == before


@pytest.mark.parametrize(("column", "level"), [("error_ratio", 0.1), ("latency_us", 100)])
def test_pruning_every_night_hides_no_creep(store, column, level):
    for night in range(15):
        add_run(store, [result(**{column: level * 1.02**night})], day=night)
        records(store, "prune", "--keep", "2", "--yes", status=0)
    [creep] = records(store, "regressions", status=1)
    assert creep["before"] < level * 1.1


def test_a_case_whose_last_pass_was_pruned_still_regresses(store):
    add_run(store, [result("Weekly"), result("Add")])
    add_series(store, status=["passed"] * 2)
    assert len(records(store, "prune", "--keep", "1", "--yes")) == 2
    assert len(records(store, "trend")) == len(records(store, "sql", "FROM results")) == 1
    add_run(store, [result("Weekly", status="unsupported")], day=9)
    assert still_open(store) == [("status", "Weekly")]


def test_pruning_reopens_nothing_and_forgets_the_levels_that_have_ended(store):
    for night, latency in enumerate(around(100, 6) + around(130, 8)):
        wrong = result("Wrong", status="failed" if night > 3 else "passed", error_ratio=0.1)
        add_run(store, [result(latency_us=latency), wrong], day=night)
        if night == 9:
            records(store, "accept", "Add", "Wrong", "--note", "meant", status=0)
        records(store, "prune", "--keep", "1", "--yes", status=0)
    assert (len(store.runs()), changes(store, "case_name", "state")) == (1, [("Wrong", "accepted")])
    for night in range(14, 17):
        add_run(store, [result(latency_us=160.0)], day=night)
    assert changes(store, "before", flags=()) == [(pytest.approx(130, rel=0.02),)]


def test_each_record_is_read_once_however_many_tracks_there_are(store, monkeypatch):
    runs = [run for track in "abcde" for run in add_series(store, track=track, cycles=[5, 5, 5])]
    read, reads = RunFolder.read, []
    monkeypatch.setattr(RunFolder, "read", lambda self: reads.append(self.path.name) or read(self))
    assert len(records(store, "prune", "--keep", "1", "--yes", status=0)) == 10
    assert sorted(reads) == sorted(run.run_id for run in runs)


def test_dumps_can_go_while_their_results_stay(store):
    writer = live_run(store, [result()])
    dump = store.folder(writer.run.run_id).path / writer.save_artifact("Add", "in.bin", bytes(64))
    writer.finish()
    add_run(store, [result()])
    [removed] = records(store, "prune", "--older-than", "30", "--dumps-only", "--yes")
    assert (removed["what"], removed["bytes"], dump.exists()) == ("dumps", 64, False)
    assert len(records(store, "sql", "FROM results")) == 2


def test_a_blob_goes_with_the_last_run_that_needs_it(store):
    (store.root / "blobs").mkdir()
    for digest in ("plugin", "tensor", "shared"):
        store.blob(digest).write_text(digest)
    files = json.dumps({"x.bin": "tensor", "y.bin": "shared"})
    first = add_run(store, [result(files=files)], plugins={"mine.py": "plugin"})
    add_run(store, [result(files=json.dumps({"y.bin": "shared"}))])
    records(store, "prune", first.run_id, "--yes", status=0)
    assert [path.name for path in (store.root / "blobs").iterdir()] == ["shared"]


@pytest.mark.parametrize("flags", [[], ["latest", "--keep", "1"], [".."]])
def test_nothing_goes_unless_it_is_clear_what_should(store, flags):
    runs = add_series(store, status=["passed"] * 2)
    assert invoke("prune", *flags, "--yes", "--results", store.root).exit_code == 2
    assert store.runs() == runs
