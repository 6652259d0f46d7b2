import json

import pyarrow.parquet as pq
import pytest

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, damage, live_run, records, remeasured, result


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "a [store] with=odd 'name*'")
    rows = [result("Add"), result("Mul", status="failed"), *remeasured("Perf", 20.0, 10.0)]
    builds = {"node1": {"cann": "8.0"}}
    add_run(store, rows, labels={"commit": "abc"}, builds=builds, job={"seed": 3}, seed=3)
    return store


def ask(store, query):
    return records(store, "sql", query, status=0)


def test_results_has_one_row_a_case_and_attempts_has_every_try(store):
    assert ask(store, "SELECT latency_us FROM results WHERE kind = 'perf'") == [{"latency_us": 10}]
    tries = ask(store, "SELECT purpose, final FROM attempts WHERE kind = 'perf' ORDER BY attempt")
    assert tries == [{"purpose": "first", "final": False}, {"purpose": "confirm", "final": True}]


def test_runs_has_what_was_recorded_of_each_run(store):
    [run] = ask(store, "SELECT *, builds['node1']['cann'] AS cann, job->>'seed' AS s FROM runs")
    assert run["started_at"] == "2025-01-01T02:00:00+00:00"
    assert (run["state"], run["seed"], run["labels"]) == ("complete", 3, {"commit": "abc"})
    assert (run["commit"], run["cann"], run["s"]) == ("abc", "8.0", "3")


def test_a_sweep_that_is_still_running_answers_too(store):
    writer = live_run(store, [result("Add")])
    query = "SELECT state, count(*) n FROM results JOIN runs USING (run_id) GROUP BY 1 ORDER BY 1"
    assert ask(store, query) == [{"state": "complete", "n": 3}, {"state": "running", "n": 1}]
    writer.finish()


def test_filters_joins_and_pivots(store):
    assert ask(store, "SELECT count(*) n FROM results WHERE started_at > '2025-01-01'")[0]["n"] == 3
    joined = "SELECT a.case_name, b.case_name FROM results a JOIN results b ON a.status < b.status"
    assert ask(store, f"{joined} ORDER BY ALL")[0] == {"case_name": "Mul", "case_name:1": "Add"}
    pivot = ask(store, "PIVOT (SELECT op, status FROM results) ON status USING count(*)")
    assert pivot == [{"op": "ElewiseOperation", "failed": 1, "passed": 2}]


@pytest.mark.parametrize(
    "query",
    [
        "",
        "SELEC 1",
        "SELECT nothing FROM results",
        "SELECT 'infinity'::TIMESTAMP",
        "DROP VIEW results",
        "CREATE TABLE t AS SELECT 1",
        "SET enable_external_access = true",
        "COPY results TO '{folder}/out.csv'",
        "SELECT 1; COPY results TO '{folder}/out.csv'",
        "EXPLAIN ANALYZE COPY results TO '{folder}/out.csv'",
        "ATTACH '{folder}/out.db'",
        "FROM read_text('{folder}/other.txt')",
    ],
)
def test_anything_but_reading_the_store_is_refused(store, tmp_path, query):
    (tmp_path / "other.txt").write_text("private")
    before = set(tmp_path.rglob("*"))
    done = invoke("sql", query.format(folder=tmp_path), "--results", store.root)
    assert (done.exit_code, done.stdout) == (2, "")
    assert set(tmp_path.rglob("*")) == before


def test_extensions_are_never_fetched(store):
    settings = "FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
    assert ask(store, f"SELECT DISTINCT value {settings}") == [{"value": "false"}]


@pytest.mark.parametrize("where", ["end", "middle"])
def test_a_damaged_file_is_named_and_the_others_answer(store, where):
    path = damage(store, add_run(store, [result("Add")]), where)
    query = "SELECT count(DISTINCT case_id) n, count(*) results FROM results"
    done = invoke("sql", query, "--results", store.root, "--format", "json")
    assert json.loads(done.stdout) == [{"n": 3, "results": 3}]
    assert done.stderr.count(f"{path} is damaged") == 1


def test_a_file_from_before_a_column_was_added_gives_null(store):
    path = store.folder(store.find().run_id).parquet
    pq.write_table(pq.read_table(path).drop_columns("cycles"), path)
    assert ask(store, "SELECT DISTINCT cycles FROM results") == [{"cycles": None}]


def test_an_empty_store_says_how_to_fill_it(tmp_path):
    done = invoke("sql", "FROM results", "--results", tmp_path / "none", "--format", "json")
    assert json.loads(done.stdout) == []
    assert "farm import" in done.stderr
    assert not (tmp_path / "none").exists()
