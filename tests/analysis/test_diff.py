import pytest

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, add_series, damage, records, result

MOVES = {
    "newly_failing": ({}, {"status": "timeout"}),
    "no_longer_tested": ({}, {"status": "unsupported"}),
    "less_accurate": ({"error_ratio": 0.1}, {"error_ratio": 0.8}),
    "slower": ({"latency_us": 100.0}, {"latency_us": 110.0}),
    "not_compared": ({"error_ratio": 0.1}, {}),
    "other_status": ({"status": "failed"}, {"status": "crashed"}),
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
    assert [each["worse"] for each in found] == [True] * 4 + [False] * 7
    assert "100 -> 110 us (+10.0%)" in invoke("diff", "--results", store.root).stdout


@pytest.mark.parametrize(
    "columns", [{"latency_us": [100.0, 104.0]}, {"latency_us": [100.0, 120.0], "device": "cpu"}]
)
def test_noise_is_no_difference(store, columns):
    add_series(store, **columns)
    assert records(store, "diff", "previous", "latest", status=0) == []


@pytest.mark.parametrize(
    ("columns", "why"),
    [
        ({"latency_us": [100.0, 200.0], "disturbed": [False, True]}, "disturbed in the second"),
        ({"latency_us": [100.0, 100.0], "disturbed": True}, "the first and the second"),
        ({"latency_us": [100.0, 200.0], "timing_method": ["event/warm", "event/cold"]}, "cold"),
        ({"error_ratio": [0.1, 0.9], "error_basis": ["seed 0", "seed 1"]}, "seed 1"),
    ],
)
def test_what_cannot_be_compared_is_never_no_difference(store, columns, why):
    add_series(store, **columns)
    [found] = records(store, "diff", status=3)
    assert (found["change"], why in found["why"]) == ("not_compared", True)
    assert "no difference" not in invoke("diff", "--results", store.root).output


def test_a_case_that_an_incomplete_run_did_not_reach_has_not_vanished(store):
    add_run(store, [result("A"), result("B")])
    add_run(store, [result("A")], stopped_by="it reached its deadline")
    assert [each["change"] for each in records(store, "diff", status=3)] == ["not_compared"]
    assert "reached its deadline" in invoke("diff", "--results", store.root).stderr
    records(store, "diff", "latest", "previous", status=3)


def test_runs_that_share_no_case_prove_nothing(store):
    add_series(store, soc=["Ascend910B", "Ascend950"])
    records(store, "diff", status=3)


def test_a_known_failure_that_passes_may_not_lose_accuracy(store):
    add_series(store, error_ratio=[0.1, 0.9], known_failure="fails at times")
    records(store, "diff", status=1)


def test_the_threshold_can_be_set(store):
    add_series(store, latency_us=[100.0, 104.0])
    assert records(store, "diff", "--threshold", "3", status=1)[0]["change"] == "slower"


def test_a_branch_against_the_nightly_where_a_new_case_fails(store):
    add_run(store, [result("Add")], track="nightly")
    add_run(store, [result("Add"), result("New", status="failed")], track="branch")
    [added] = records(store, "diff", "latest@nightly", "latest@branch", status=1)
    assert (added["change"], added["before"], added["after"]) == ("added", None, "failed")


def test_previous_is_of_the_same_soc(store):
    for status in ("passed", "failed"):
        add_run(store, [result(status=status)])
        add_run(store, [result(status=status, soc="Ascend950")])
    (found,) = records(store, "diff", "previous", "latest", status=1)
    assert (found["change"], found["soc"]) == ("newly_failing", "Ascend950")
    add_run(store, [result()], track="branch")
    (found,) = records(store, "diff", "latest@default", "latest@branch")
    assert (found["change"], found["soc"]) == ("fixed", "Ascend910B")
    damage(store, store.runs()[-2])
    records(store, "diff", "latest@default", "latest@branch", status=3)


def test_the_selection_flags_narrow_a_diff_and_its_files_give_its_verdict(store, tmp_path):
    for error in (0.1, 0.5):
        add_run(store, [result(error_ratio=error), result("Gemm", op="LinearOperation")])
    files = ["-o", tmp_path / "comment.md", "-o", tmp_path / "junit.xml"]
    for flags, status in ([["--op", "Linear"], 0], [["-t", "Add"], 1], [["--soc", "950"], 3]):
        records(store, "diff", *flags, *files, status=status)
        headline = {0: "the same", 1: "worse", 3: "inconclusive"}[status]
        assert (tmp_path / "comment.md").read_text().splitlines()[0].endswith(headline)
        junit = (tmp_path / "junit.xml").read_text()
        assert ("<failure" in junit, "<error" in junit) == (status == 1, status == 3)
    records(store, "diff", "-t", "Ad", status=2)
