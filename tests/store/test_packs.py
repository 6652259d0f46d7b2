"""A store must give the same answers with its packs as without them."""

import shutil

import pytest

from farm.store import packs
from farm.store.layout import Store
from farm.store.writer import RunWriter
from tests.support.command import invoke
from tests.support.stores import add_run, damage, records, remeasured, result

COUNT = "SELECT count(*) AS n FROM results"
COMMANDS = [
    ("sql", "FROM attempts ORDER BY run_id, row_id, attempt"),
    ("sql", "SELECT run_id FROM results WHERE commit = 'c7'"),
    ("regressions", "--all", "--track", "default"),
    ("trend", "Slow", "--track", "default"),
    ("metrics",),
]


@pytest.fixture(autouse=True)
def _small_packs(monkeypatch):
    monkeypatch.setattr(packs, "FEWEST_RUNS", 2)
    monkeypatch.setattr(packs, "_MOST_RUNS", 4)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Two tracks in turns, with a confirmed slowdown, a row gone bad and a run cut short."""
    store = Store(tmp_path_factory.mktemp("history"))
    for day in range(10):
        rows = remeasured("Slow", 30.0, 31.0) if day == 9 else [result("Slow", latency_us=10.0)]
        unreadable = {"case_id": "bad", "case_format": "invalid", "status": "invalid"}
        rows += [result("Edited", **(unreadable if day > 6 else {}))]
        rows += [result(f"Once{day}", source_file=f"{day}.csv", speedup=2.0, disturbed=day == 3)]
        stopped_by = "the deadline came" if day == 4 else None
        add_run(store, rows, day, stopped_by, labels={"commit": f"c{day}"})
        if day % 3 == 0:
            add_run(store, [result("Other")] * (day > 0), day + 0.5, track="other")
    return store


@pytest.fixture
def store(history, tmp_path):
    return Store(shutil.copytree(history.root, tmp_path / "results"))


def answers(store):
    done = [invoke(*each, "--results", store.root, "--format", "json") for each in COMMANDS]
    return [(each.exit_code, each.stdout) for each in done]


def pack_files(store):
    return sorted(store.root.glob("packs/*.parquet"))


def test_every_answer_is_the_same_and_a_damaged_pack_costs_nothing(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(packs, "FEWEST_RUNS", 100)
        expected = answers(store)
    assert not pack_files(store)
    assert '"confirmed"' in str(expected[2])
    assert '"invalid"' in str(expected[2])
    assert answers(store) == expected
    first, second, *_ = pack_files(store)
    first.write_bytes(first.read_bytes()[:100])
    second.write_bytes(b"\xff" * 3000 + second.read_bytes()[3000:])
    assert answers(store) == expected


def test_a_packed_run_that_is_damaged_later_is_named(store):
    [before] = records(store, "sql", COUNT)
    damage(store, store.runs()[2])
    done = invoke("sql", COUNT, "--results", store.root, "--format", "csv")
    assert "is damaged" in done.stderr
    assert done.stdout.split() == ["n", str(before["n"] - 3)]


def test_a_packed_run_that_is_resumed_shows_its_new_results(store):
    [before] = records(store, "sql", COUNT)
    writer = RunWriter(store, next(run for run in store.runs() if run.stopped_by))
    writer.add(result("Late", row_id="late"))
    writer.flush()
    assert records(store, "sql", COUNT) == [{"n": before["n"] + 1}]
    writer.finish()
    assert records(store, "sql", COUNT) == [{"n": before["n"] + 1}]


def test_pruning_leaves_no_copy_behind(store):
    run = store.runs()[0]
    pack = packs.packs_of(store, store.runs())[run.run_id]
    assert invoke("prune", run.run_id, "--yes", "--results", store.root).exit_code == 0
    assert not pack.path.exists()


def test_a_pack_that_is_there_twice_counts_once(store):
    before = records(store, "sql", COUNT)
    shutil.copy(pack_files(store)[0], store.root / "packs" / "copy.parquet")
    assert records(store, "sql", COUNT) == before


def test_a_store_that_takes_no_packs_still_answers(store):
    (store.root / "packs").touch()
    assert records(store, "sql", COUNT) == [{"n": 33}]
