"""Runs that are stored, and are no news of their track."""

from tests.support.stores import add_run, add_series, records, result


def test_an_experiment_moves_no_regression_metric_or_name(store):
    *_, broken = add_series(store, status=["passed", "passed", "failed", "failed"])
    before = records(store, "regressions", status=1), records(store, "metrics")
    tried = add_run(store, [result()], experiment=True)
    add_run(store, [result()], experiment=True, track="other", stopped_by="it was interrupted")

    assert (records(store, "regressions", status=1), records(store, "metrics")) == before
    assert store.find("latest") == broken
    records(store, "report", status=1)
    records(store, "report", tried.run_id, status=0)
    assert records(store, "sql", "SELECT count(*) AS n FROM runs WHERE experiment") == [{"n": 2}]


def test_experiments_do_not_count_among_the_runs_that_a_track_keeps(store):
    kept = add_run(store, [result()])
    tried = [add_run(store, [result()], experiment=True) for _ in range(2)]
    records(store, "prune", "--keep", 1, "--yes")
    assert store.runs() == [kept, tried[1]]
