import pytest

import farm
from farm.analysis import queries
from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, damage, live_run, records, result


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """One track has two open regressions and a recovered one. A second track has one open."""
    store = Store(tmp_path_factory.mktemp("queries"))
    nights = [("a1", "passed", "passed", 0.1), ("b2", "passed", "failed", 0.1)]
    for commit, broken, mended, error in [*nights, ("c'3", "failed", "passed", 0.5)]:
        rows = [result("Broken", status=broken), result("Mended", status=mended)]
        rows.append(result("Slip", error_ratio=error, op="LinearOperation"))
        add_run(store, rows, labels={"commit": commit})
    for status in ("passed", "crashed"):
        add_run(store, [result("Other", status=status)], track="branch")
    return store.root


def answer(root, sql, parameters=None):
    return [tuple(row.values()) for row in farm.query(sql, parameters, results=root).to_pylist()]


def test_each_result_has_its_runs_commit(root):
    counts = "SELECT commit, count(*) FROM results GROUP BY ALL ORDER BY ALL"
    assert answer(root, counts) == [("a1", 3), ("b2", 3), ("c'3", 3), (None, 2)]
    for condition, count in [("= 'b2'", 3), ("IS NULL", 2), ("IS NOT NULL", 9), ("<> 'a1'", 6)]:
        assert answer(root, f"SELECT count(*) FROM results WHERE commit {condition}") == [(count,)]


def test_a_running_sweep_has_its_commit_too(store):
    writer = live_run(store, [result()], labels={"commit": "d4"})
    assert answer(store.root, "SELECT commit FROM results") == [("d4",)]
    writer.finish()


def test_the_view_has_the_commands_records_of_every_track(root):
    listed = records(Store(root), "regressions", "--all")
    viewed = records(Store(root), "sql", "FROM regressions WHERE track = 'default'")
    for row in viewed:
        for name in ("before", "after", "latest"):
            row[name] = row.pop(f"{name}_status") or row[name]
    assert viewed == listed
    twice = "SELECT count(*) FROM regressions a JOIN regressions b USING (case_id, kind, state)"
    assert answer(root, twice + " WHERE state = 'open'") == [(3,)]
    rise = "SELECT after / before, commit FROM regressions r JOIN results USING (run_id, case_id)"
    assert answer(root, rise + " WHERE r.kind = 'precision'") == [(5.0, "c'3")]


def test_other_queries_do_not_search_the_history(root, monkeypatch):
    monkeypatch.setattr(queries, "read_changes", None)
    assert answer(root, "SELECT count(*) FROM runs") == [(5,)]
    assert ("regressions",) in answer(root, "SHOW TABLES")


def test_parameters_stay_values(root):
    assert answer(root, "SELECT count(*) FROM results WHERE commit = ?", ["c'3"]) == [(3,)]
    assert answer(root, "SELECT count(*) FROM results WHERE op = ?", ["' OR ''='"]) == [(0,)]
    named = "SELECT case_name FROM results WHERE error_ratio > $least"
    assert answer(root, named, {"least": 0.3}) == [("Slip",)]
    assert records(Store(root), "sql", named, "--param", "least=0.3") == [{"case_name": "Slip"}]
    for parameters in (None, {"other": 1}, [1, 2], {"least": object()}):
        with pytest.raises(farm.FarmError):
            answer(root, named, parameters)


def test_regressions_from_python(root):
    def names(**options):
        return sorted(farm.regressions(results=root, **options)["case_name"].to_pylist())

    assert names() == ["Broken", "Slip"]
    assert set(names(all=True)) == {"Broken", "Mended", "Slip"}
    assert names(op="linear") == names(kind="precision") == ["Slip"]
    assert names(track="branch") == ["Other"]
    assert names(kind="latency") == []
    for misspelt in ("track", "op", "soc", "kind"):
        with pytest.raises(farm.FarmError, match="nosuch"):
            names(**{misspelt: "nosuch"})


def test_a_damaged_run_is_no_empty_answer(store):
    add_run(store, [result()])
    damage(store, add_run(store, [result(status="failed")]))
    with pytest.raises(farm.FarmError, match="may hide a regression"):
        farm.regressions(results=store.root)


def test_the_only_track_needs_no_name(store):
    for status in ("passed", "failed"):
        add_run(store, [result(status=status)], track="nightly")
    add_run(store, [result()], experiment=True)
    assert len(records(store, "regressions")) == len(farm.regressions(results=store.root)) == 1
    for command, status in [("report", 1), ("diff", 1), ("trend", 0), ("explain Add", 0)]:
        assert records(store, *command.split(), status=status)
    assert records(store, "prune", "previous")[0]["track"] == "nightly"
    assert invoke("report", "--track", "default", "--results", store.root).exit_code == 2
    add_run(store, [result()], track="branch")
    refused = invoke("regressions", "--results", store.root)
    assert (refused.exit_code, "branch, default, nightly" in refused.stderr) == (2, True)
