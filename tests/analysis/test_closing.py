"""Regressions that close without recovering: by `accept`, as known failures, or by a restart."""

import json
from datetime import timedelta

import pytest

from farm.store import acceptances
from farm.store.layout import Store
from tests.support.changes import around, changes, still_open
from tests.support.command import invoke
from tests.support.stores import (
    FIRST_DAY,
    add_run,
    add_series,
    live_run,
    records,
    remeasured,
    result,
)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def accept(store, *flags):
    return records(store, "accept", "Add", "--note", "meant", *flags, status=0)


def test_an_accepted_regression_stays_closed_and_a_later_one_opens(store):
    add_series(store, latency_us=around(100, 10) + around(130, 4))
    [accepted] = records(store, "accept", "Add", "--note", "checks for overflow", status=0)
    assert (accepted["state"], accepted["note"]) == ("accepted", "checks for overflow")
    add_series(store, latency_us=around(130, 6, seed=1))
    assert changes(store, "state", "note") == [("accepted", "checks for overflow")]
    add_series(store, latency_us=around(170, 3))
    assert changes(store, "state") == [("open",), ("accepted",)]


def test_accepting_a_group_by_kind_leaves_the_rest_open(store):
    add_run(store, [result(name, error_ratio=0.1) for name in "AB"])
    add_run(store, [result("A", error_ratio=0.5), result("B", error_ratio=2.0, status="failed")])
    group = records(store, "regressions")[0]["group"]
    records(store, "accept", group, "missing", "--note", "why", status=2)
    assert len(still_open(store)) == 2
    records(store, "accept", group, "--kind", "precision", "--note", "why", status=0)
    assert still_open(store) == [("status", "B")]


def test_a_cut_line_among_the_acceptances_spoils_no_other(store):
    add_series(store, error_ratio=[0.1, 0.5])
    acceptances.path(store).write_text('{"track": "def')
    records(store, "accept", "Add", "--note", "why", status=0)
    done = invoke("regressions", "--results", store.root)
    assert done.exit_code == 0
    assert "accepted.jsonl:1 is damaged" in done.stderr


def test_a_known_failure_and_a_case_no_longer_run_do_not_stay_open(store):
    add_run(store, [result("Known"), result("Gone")])
    known = result("Known", status="failed", known_failure="being fixed")
    add_run(store, [known, result("Gone", status="failed")])
    assert still_open(store) == [("status", "Gone")]
    for day in range(20, 30):
        add_run(store, [known], day=day)
    assert sorted(changes(store, "case_name", "state")) == [
        ("Gone", "lapsed"),
        ("Known", "accepted"),
    ]


def test_who_accepted_is_recorded(store, monkeypatch):
    monkeypatch.setenv("LOGNAME", "lin")
    add_series(store, error_ratio=[0.1, 0.3])
    accept(store)
    add_series(store, error_ratio=[0.9])
    accept(store, "--by", "release team")
    assert changes(store, "accepted_by") == [("release team",), ("lin",)]


@pytest.mark.parametrize("seen", [[], [200.0]], ids=["later", "already begun"])
def test_a_larger_step_right_after_the_accepted_one_opens(store, seen):
    add_series(store, latency_us=around(100, 10))
    add_run(store, remeasured("Add", 130.0, 130.0))
    add_series(store, latency_us=seen)
    accept(store)
    add_series(store, latency_us=around(200, 4))
    assert changes(store, "after", flags=()) == [(pytest.approx(200, rel=0.1),)]


@pytest.mark.parametrize(
    ("column", "values"), [("error_ratio", [0.1, 0.3, 0.9]), ("cycles", [100, 110, 111])]
)
def test_what_a_running_sweep_finds_is_not_accepted(store, column, values):
    add_series(store, **{column: values[:2]})
    writer = live_run(store, [result(**{column: values[2]})])
    accept(store)
    writer.finish()
    assert changes(store, "after", flags=()) == [(values[2],)]


def test_accepted_creep_opens_again_when_it_has_gone_on(store):
    add_series(store, error_ratio=[0.1] * 5 + [0.11, 0.12, 0.13, 0.14, 0.15])
    accept(store)
    add_series(store, error_ratio=[0.16, 0.17])
    assert still_open(store) == []
    add_series(store, error_ratio=[0.18, 0.19])
    assert still_open(store) == [("precision", "Add")]


@pytest.mark.parametrize(
    ("seen", "later", "opens"),
    [
        (("unsupported", None), ("failed", 2.0), True),
        (("failed", 1.2), ("failed", 50.0), True),
        (("failed", 1.2), ("failed", 1.3), False),
        (("failed", 1.2), ("error", None), False),
    ],
)
def test_an_accepted_status_does_not_cover_a_worse_one(store, seen, later, opens):
    add_series(store, status=["passed", seen[0]], error_ratio=[0.1, seen[1]])
    accept(store)
    add_series(store, status=[later[0]], error_ratio=[later[1]])
    assert bool(still_open(store)) == opens


def test_acceptances_of_the_first_release_still_cover_their_faults(store):
    statuses = ["passed", "error", "failed", "failed"]
    add_series(store, status=statuses, error_ratio=[0.1, None, 2.0, 2.0])
    since, until = ((FIRST_DAY + timedelta(days=day)).isoformat() for day in (2, 3))
    line = {name: result()[name] for name in ("case_id", "soc", "target_soc", "provider")}
    line |= {"track": "default", "since": since, "until": until, "accepted_at": until, "note": "-"}
    kinds = [("status", None, None), ("precision", "error_ratio", 2.0)]
    lines = [line | {"kind": kind, "unit": unit, "level": level} for kind, unit, level in kinds]
    acceptances.path(store).write_text("\n".join(map(json.dumps, lines)))
    assert changes(store, "state") == [("accepted",)]
    add_series(store, error_ratio=[0.6])
    assert still_open(store) == []


def test_a_known_failure_that_passes_still_has_its_precision_watched(store):
    add_series(store, error_ratio=[0.1, 0.9], known_failure="fails on some days")
    assert still_open(store) == [("precision", "Add")]


def test_a_restart_is_shown_and_closes_what_was_open_until_the_old_basis_returns(store):
    bases = [f"seed {seed}, uniform; Add v1" for seed in (0, 0, 1)]
    *_, last = add_series(store, error_ratio=[0.1, 0.5, 0.1], error_basis=bases)
    difference = "error_basis seed 0 -> seed 1"
    assert changes(store, "state", "note") == [("lapsed", f"restarted: {difference}")]
    done = invoke("regressions", "--results", store.root)
    assert done.exit_code == 0
    assert f"history of 1 case restarted in run {last.run_id} ({difference})" in done.stderr
    add_series(store, error_ratio=[0.5], error_basis=bases[0])
    assert still_open(store) == [("precision", "Add")]


def test_two_chips_that_take_turns_close_nothing_of_each_other(store):
    add_series(store, latency_us=[100.0, 70.0] * 6 + [140.0, 70.0] * 3, chip=["B1", "B2"] * 9)
    assert still_open(store) == [("latency", "Add")]


def test_trend_shows_where_a_series_restarted(store):
    methods = ["event/warm", "event/cold", "event/cold", "event/warm"]
    add_series(store, latency_us=[10.0, 30.0, 30.0, 10.0], timing_method=methods)
    restarts = [point["restarts"] for point in records(store, "trend", "Add")]
    there, back = "event/warm -> event/cold", "event/cold -> event/warm"
    assert restarts == [[], [f"timing_method {there}"], [], [f"timing_method {back}"]]
    assert "event/cold" in invoke("trend", "Add", "--results", store.root).stdout
    assert [point["restarts"] for point in records(store, "trend")][:3] == [0, 1, 0]
