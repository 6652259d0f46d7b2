import pytest

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, add_series, records, result

MOVES = {
    "newly_failing": ({}, {"status": "timeout"}),
    "less_accurate": ({"error_ratio": 0.1}, {"error_ratio": 0.8}),
    "slower": ({"latency_us": 100.0}, {"latency_us": 110.0}),
    "fixed": ({"status": "failed"}, {}),
    "more_accurate": ({"error_ratio": 0.8}, {"error_ratio": 0.1}),
    "faster": ({"cycles": 1000}, {"cycles": 999}),
    "added": ({"status": "unsupported"}, {}),
    "vanished": ({}, {"status": "skipped"}),
}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_each_kind_of_difference_worst_first(store):
    runs = [
        add_run(store, [result("Same"), *(result(n, **of[side]) for n, of in MOVES.items())][::-1])
        for side in (0, 1)
    ]
    found = records(store, "diff", runs[0].run_id, runs[1].run_id, status=1)
    assert [(each["change"], each["case_name"]) for each in found] == [(n, n) for n in MOVES]
    assert [each["worse"] for each in found] == [True] * 3 + [False] * 5
    assert "100 -> 110 us (+10.0%)" in invoke("diff", "--results", store.root).stdout


@pytest.mark.parametrize(
    "columns",
    [
        {"latency_us": [100.0, 104.0]},
        {"latency_us": [100.0, 120.0], "device": "cpu"},
        {"latency_us": [100.0, 200.0], "disturbed": [False, True]},
        {"latency_us": [100.0, 200.0], "timing_method": ["event/warm", "event/cold"]},
        {"error_ratio": [0.1, 0.9], "error_basis": ["seed 0", "seed 1"]},
    ],
)
def test_noise_and_unlike_measurements_are_no_difference(store, columns):
    add_series(store, **columns)
    assert records(store, "diff", "previous", "latest", status=0) == []


def test_the_threshold_can_be_set(store):
    add_series(store, latency_us=[100.0, 104.0])
    assert records(store, "diff", "--threshold", "3", status=1)[0]["change"] == "slower"


def test_a_branch_against_the_nightly_where_a_new_case_fails(store):
    add_run(store, [result("Add")], track="nightly")
    add_run(store, [result("Add"), result("New", status="failed")], track="branch")
    [added] = records(store, "diff", "latest@nightly", "latest@branch", status=1)
    assert (added["change"], added["before"], added["after"]) == ("added", None, "failed")
