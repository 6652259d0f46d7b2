"""Which results are the latest, and what the metrics say of the cases that have no good one."""

from datetime import timedelta

import pytest

from tests.support.command import invoke
from tests.support.monitoring import values
from tests.support.stores import FIRST_DAY, add_run, add_series, records, result

FOLDER = {"cases": ["/cases"]}
ROWS = [
    result(f"C{n}", status="failed" if n < 5 else "passed", source_file=f"/cases/{n % 2}.csv")
    for n in range(100)
]


def gauge(store, name, **labels):
    return sum(values(invoke("metrics", "--results", store.root).stdout, name, **labels))


def counts(store):
    return [gauge(store, "farm_cases", status=status) for status in ("passed", "failed")]


@pytest.mark.parametrize(
    ("rows", "fields"),
    [
        (ROWS[9:10], {"job": FOLDER | {"select": {"names": ["C9"]}}}),
        (ROWS[9:10], {"job": FOLDER | {"select": {"ops": ["Elewise"]}}}),
        (ROWS[:5], {"job": FOLDER | {"select": {"case_ids": ["a"]}}}),
        (ROWS[9:10], {"imported": True}),
        (ROWS[::2], {"job": {"cases": ["/cases/0.csv"]}}),
    ],
)
def test_a_part_replaces_only_its_rows_and_makes_up_for_no_larger_sweep(store, rows, fields):
    add_run(store, ROWS, job=FOLDER)
    add_run(store, ROWS[:3], job=FOLDER, stopped_by="the deadline")
    add_run(store, rows, **fields)
    assert (counts(store), gauge(store, "farm_incomplete_runs")) == ([95, 5], 1)
    add_run(store, ROWS[1:], job=FOLDER)
    assert (counts(store), gauge(store, "farm_incomplete_runs")) == ([95, 4], 0)


def test_a_job_that_always_selects_is_whole_for_the_rows_that_it_selects(store):
    job = FOLDER | {"select": {"exclude_ops": ["Linear"]}}
    add_run(store, ROWS, job=job, stopped_by="the deadline")
    last = add_run(store, ROWS[5:], job=job)
    assert (counts(store), gauge(store, "farm_incomplete_runs")) == ([95, 0], 0)
    assert gauge(store, "farm_last_success_timestamp_seconds") == last.finished_at.timestamp()


def test_the_same_files_in_another_checkout_make_up_for_a_sweep(store):
    add_run(store, ROWS[:3], job={"cases": ["/build1/cases"]}, stopped_by="the deadline")
    add_run(store, ROWS, job={"cases": ["/build2/cases"]})
    assert gauge(store, "farm_incomplete_runs") == 0


def test_neither_a_func_sweep_nor_a_row_run_by_hand_hides_that_the_perf_sweep_stopped(store):
    timed = [result(f"T{n}", latency_us=5.0, source_file="/perf.csv") for n in range(5)]
    add_run(store, timed, day=0)
    nightly = add_run(store, ROWS, day=3)
    add_run(store, timed[:1], day=4, job={"select": {"names": ["T0"]}})
    for kind, day in ("perf", 0), ("func", 3):
        tested = gauge(store, "farm_half_tested_timestamp_seconds", kind=kind)
        assert tested == (FIRST_DAY + timedelta(days=day)).timestamp()
    assert gauge(store, "farm_last_success_timestamp_seconds") == nightly.finished_at.timestamp()
    assert gauge(store, "farm_stale_cases") == 4


def at_commits(store, *steps):
    for commit, status in steps:
        add_run(store, [result(status=status)], labels={"commit": commit})


def test_a_commit_that_the_track_has_moved_past_closes_nothing(store):
    at_commits(store, ("a" * 40, "passed"), ("b" * 40, "failed"), *[("a" * 8, "passed")] * 5)
    records(store, "regressions", status=1)
    assert counts(store) == [0, 1]
    at_commits(store, ("c" * 40, "passed"), ("b" * 40, "failed"))
    records(store, "regressions", status=0)
    assert counts(store) == [1, 0]


def test_a_track_that_stays_on_an_older_commit_for_a_week_has_gone_back_to_it(store):
    at_commits(store, ("a", "passed"), ("b", "failed"), *[("a", "passed")] * 12)
    records(store, "regressions", status=0)
    assert counts(store) == [1, 0]


@pytest.mark.parametrize(
    ("columns", "alerts"),
    [
        ({"status": ["failed", "failed"]}, 1),
        ({"status": ["unsupported", "error"]}, 1),
        ({"status": ["failed", "failed"], "known_failure": "a ticket"}, 0),
        ({"status": ["passed", "failed"]}, 0),
        ({"status": ["failed", "passed"]}, 0),
        ({"status": ["unsupported"]}, 0),
    ],
)
def test_a_case_that_never_passed_has_an_alert_of_its_own(store, columns, alerts):
    add_series(store, **columns)
    assert gauge(store, "farm_never_passed_cases", op="ElewiseOperation") == alerts


def test_a_case_that_is_disturbed_night_after_night_is_unmeasured(store):
    seen = []
    for disturbed in (False, True, True, True, False):
        add_run(store, [result("Timed", latency_us=5.0, disturbed=disturbed)])
        said = "unmeasured" in invoke("regressions", "--results", store.root).stderr
        seen.append((gauge(store, "farm_unmeasured_cases"), said))
    assert seen == [(0, False)] * 3 + [(1, True), (0, False)]


def test_a_disturbed_timing_is_no_speedup_in_any_output(store, tmp_path):
    timed = {"latency_us": 5.0, "baseline": "torch"}
    rows = [result("A", speedup=1.25, **timed), result("B", speedup=6.97, disturbed=True, **timed)]
    add_run(store, rows)
    paths = [tmp_path / f"out.{suffix}" for suffix in ("csv", "json", "xml", "md")]
    done = invoke("report", "--results", store.root, *(f"-o{path}" for path in paths))
    for text in (done.stdout, *(path.read_text() for path in paths)):
        assert ("1.25" in text, "6.97" in text) == (True, False)
    assert "during 1 timing" in done.stdout
    assert gauge(store, "farm_speedup") == pytest.approx(1.25)
