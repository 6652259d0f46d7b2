import pytest

from farm.analysis.regressions import opened_by
from farm.store.layout import Store
from tests.support.changes import around, changes, still_open
from tests.support.stores import add_run, add_series, records, result

STATUS = [("status", "Add")]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def nights(letters):
    return [{"P": "passed", "F": "failed"}[letter] for letter in letters]


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ("crashed", "signal 11"),
        ("unsupported", "no kernel for bfloat16"),
        ("invalid", "cases.csv:2: no such file"),
        ("error", "the reference raised"),
        ("skipped", "no node has an Ascend910B"),
        ("skipped", "the case skipped itself"),
    ],
)
def test_a_case_that_passed_and_no_longer_does_is_open_until_it_passes(store, status, reason):
    add_series(store, status=["passed", status], reason=[None, reason])
    [change] = records(store, "regressions", status=1)
    assert (change["kind"], change["before"], change["after"]) == ("status", "passed", status)
    add_series(store, status=["passed"])
    assert records(store, "regressions", status=0) == []


@pytest.mark.parametrize(
    "reason",
    [
        "its inputs have more than 5 elements (--max-elements)",
        "the row is not for Ascend910B",
        "executed, but not compared",
        "the build stage did not pass",
    ],
)
def test_an_intended_skip_neither_opens_nor_closes_a_regression(store, reason):
    add_series(store, status=["passed", "skipped"], reason=[None, reason])
    assert changes(store, "kind") == []
    add_series(store, status=["failed", "skipped"], reason=[None, reason])
    assert still_open(store) == STATUS


def test_a_row_that_an_edit_made_unreadable_continues_its_case(store):
    add_run(store, [result("Add", source_file="/monday/cases.csv"), result("Mul")])
    add_run(store, [result("Mul")])
    broken = {"status": "invalid", "case_format": "invalid", "source_file": "/tuesday/cases.csv"}
    rows = [result(name, case_id=f"other {name}", **broken) for name in ("Add", "New")]
    add_run(store, rows)
    add_run(store, rows)
    assert changes(store, "case_name", "after", "state") == [("Add", "invalid", "open")]
    add_run(store, [result("Add")])
    assert still_open(store) == []


def test_an_open_failure_that_turns_into_an_error_does_not_lapse(store):
    add_series(store, status=["passed", "crashed"] + ["error"] * 16)
    assert changes(store, "state", "after", "latest") == [("open", "crashed", "error")]


def test_sweeps_of_other_chosen_cases_make_nothing_lapse(store):
    add_series(store, status=nights("PF"))
    for day in range(20, 31):
        add_run(store, [result("Mul")], day=day, job={"select": {"names": ["Mul"]}})
    assert still_open(store) == STATUS


def test_a_slowdown_does_not_lapse_while_its_timings_are_disturbed(store):
    add_series(store, latency_us=around(100, 6) + around(130, 3))
    add_series(store, latency_us=around(130, 16), disturbed=True)
    assert still_open(store) == [("latency", "Add")]


def test_what_never_passed_is_no_regression(store):
    statuses = ["unsupported", "failed", "failed", "error"]
    add_series(store, status=statuses, error_ratio=[None, 2.0, 9.0, None])
    assert changes(store, "kind") == []


def test_one_fault_opens_one_regression_and_a_partial_repair_another(store):
    add_series(store, status=nights("PFF"), error_ratio=[0.1, 3.0, 30.0])
    assert still_open(store) == STATUS
    add_series(store, error_ratio=[0.6])
    assert changes(store, "kind", "before", "after", flags=()) == [("precision", 0.1, 0.6)]


def test_a_flaky_case_is_shown_as_flaky_until_it_fails_for_good(store):
    add_series(store, status=nights("PFPFPFPF"))
    assert (changes(store, "state"), still_open(store)) == ([("flaky",)], [])
    add_series(store, status=nights("FF"))
    assert still_open(store) == STATUS


def test_a_case_that_fails_two_nights_in_three_stays_open_until_it_keeps_passing(store):
    add_series(store, status=nights("PFFPFFP"))
    for night in nights("FFPFFPP"):
        add_series(store, status=[night])
        assert changes(store, "evidence", flags=()) == [("flapping",)]
    add_series(store, status=nights("P"))
    assert still_open(store) == []


def test_a_run_opens_only_what_was_not_open_before_it(store):
    latencies = around(100, 8) + around(130, 4)
    statuses = nights("P" * 8 + "PFFF")
    opened = []
    for latency, status in zip(latencies, statuses, strict=True):
        run = add_run(store, [result("Slow", latency_us=latency), result("Wrong", status=status)])
        opened.append([change.case_name for change in opened_by(store, run)[0]])
    assert opened[8:] == [[], ["Wrong"], ["Slow"], []]
