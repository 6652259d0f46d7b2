import json
import subprocess
from datetime import timedelta

import pytest

from farm.analysis.regressions import accept, read_changes
from farm.monitoring.gauges import GAUGES
from farm.monitoring.metrics import OPERATOR_CAP
from farm.store.devices import Withdrawal, release, withdraw
from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.monitoring import AWKWARD, values
from tests.support.programs import needs
from tests.support.stores import FIRST_DAY, add_run, add_series, live_run, result


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def scrape(store):
    done = invoke("metrics", "--results", store.root)
    assert done.exit_code == 0, done.output
    return done.stdout


def cases(store, **labels):
    """The counts that are not zero, by status."""
    text = scrape(store)
    statuses = ("passed", "failed", "error", "skipped")
    counts = {name: sum(values(text, "farm_cases", status=name, **labels)) for name in statuses}
    return {name: count for name, count in counts.items() if count}


@needs("promtool")
def test_promtool_accepts_every_gauge_and_awkward_labels_stay_text(store):
    name = f"{AWKWARD}\nfarm_cases 99"
    rows = [result("A", op=name, latency_us=5, speedup=2), result("B", cycles=100)]
    add_run(store, rows, track=name, builds={"node1": {"driver": "24.1", "cann": name}})
    text = scrape(store)
    check = subprocess.run(["promtool", "check", "metrics"], input=text, text=True)
    assert check.returncode == 0
    assert all(values(text, gauge) for gauge in GAUGES)
    assert values(text, "farm_speedup", track=name, op=name) == [2]


def test_cases_are_those_of_the_latest_sweep_with_zeros_for_other_statuses(store):
    add_run(store, [result("A", status="failed"), result("Gone")])
    add_run(store, [result("A"), result("A"), result("B", status="skipped")])
    assert cases(store) == {"passed": 2, "skipped": 1}
    labels = {"track": "default", "soc": "Ascend910B", "kind": "perf", "status": "crashed"}
    assert values(scrape(store), "farm_cases", **labels) == [0]


def test_each_soc_provider_kind_and_track_keeps_its_own_latest_sweep(store):
    add_run(store, [result("A", soc="Ascend950", status="failed")])
    add_run(store, [result("Timed", latency_us=5, source_file="perf.csv")])
    add_run(store, [result("A", provider="atb", status="failed")])
    add_run(store, [result("A"), result("B")])
    add_run(store, [result("A", status="failed")], track="branch")
    assert cases(store, track="default", soc="Ascend950") == {"failed": 1}
    assert cases(store, track="default", soc="Ascend910B", provider="torch") == {"passed": 3}
    assert cases(store, provider="atb") == {"failed": 1}
    assert cases(store, track="branch") == {"failed": 1}


def test_a_soc_that_left_a_month_ago_is_dropped(store):
    add_run(store, [result(soc="Ascend950")], day=0)
    add_run(store, [result()], day=31)
    assert not values(scrape(store), "farm_cases", soc="Ascend950")


def test_rows_that_the_rules_judged_stay_out_of_an_operators_pass_rate(store):
    add_run(store, [result("A"), result("B", status="oom"), result("C", judged_by="rules")])
    text = scrape(store)
    assert values(text, "farm_operator_passed_cases") == [1]
    assert values(text, "farm_operator_tested_cases") == [2]


def test_a_precision_regression_opens_while_passing_and_closes_on_recovery(store):
    seen = []
    for ratio in (0.1, 0.1, 0.6, 0.1):
        add_run(store, [result(error_ratio=ratio)])
        labels = {"track": "default", "soc": "Ascend910B", "op": "ElewiseOperation"}
        seen += values(scrape(store), "farm_precision_regressions", **labels)
    assert seen == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("gauge", "columns"),
    [
        ("farm_latency_regressions", {"latency_us": [10.0] * 10 + [15.0] * 4}),
        ("farm_latency_regressions", {"cycles": [600, 700], "case_format": "simulator"}),
        ("farm_status_regressions", {"status": ["passed", "crashed"]}),
        ("farm_precision_regressions", {"error_ratio": [0.1, 0.3, 0.9]}),
    ],
)
def test_a_regressed_case_counts_once_until_it_is_accepted(store, gauge, columns):
    add_series(store, **columns)
    assert values(scrape(store), gauge) == [1]
    accept(store, read_changes(store, store.runs("default")).changes, "meant", "me")
    assert values(scrape(store), gauge) == [0]


def test_only_passing_cases_give_speedups_and_cycles(store):
    rows = [result(f"T{n}", latency_us=1, speedup=n) for n in (2, 8, float("nan"))]
    rows += [result("Wrong", latency_us=1, speedup=99, cycles=99, status="failed")]
    add_run(store, [*rows, result("S1", cycles=600), result("S2", cycles=15)])
    text = scrape(store)
    assert values(text, "farm_speedup") == [pytest.approx(4)]
    assert values(text, "farm_simulated_cycles") == [615]


def test_operators_past_the_cap_are_summed_but_a_regressed_one_keeps_its_name(store):
    rows = [result(f"C{n}", op=f"Op{n}") for n in range(OPERATOR_CAP + 20)]
    for ratio in (0.1, 0.5):
        add_run(store, [*rows, result("Last", op="Zzz", error_ratio=ratio)])
    text = scrape(store)
    tested = values(text, "farm_operator_tested_cases")
    assert (len(tested), sum(tested)) == (OPERATOR_CAP + 1, OPERATOR_CAP + 21)
    assert values(text, "farm_precision_regressions", op="Zzz") == [1]


def test_a_live_sweep_shows_its_progress_and_results_but_raises_no_regression_yet(store):
    add_run(store, [result("A"), result("B"), result("C")])
    reached = [result("A", status="failed"), result("B", status="error")]
    writer = live_run(store, [*reached, result("C", status="skipped")], planned=4)
    text = scrape(store)
    assert values(text, "farm_live_finished_cases") == [3]
    assert values(text, "farm_live_planned_cases") == [4]
    assert values(text, "farm_status_regressions") == [0]
    assert cases(store) == {"failed": 1, "error": 1, "passed": 1}
    writer.finish()
    text = scrape(store)
    assert values(text, "farm_live_runs") == [0]
    assert values(text, "farm_status_regressions") == [2]


@pytest.mark.parametrize(
    "sweep",
    [
        {"rows": [result()], "stopped_by": "the deadline"},
        {"rows": [], "stopped_by": "no device"},
        {"rows": [result(status="skipped")]},
    ],
)
def test_a_sweep_that_fell_short_is_no_success_until_a_later_one_makes_up_for_it(store, sweep):
    add_run(store, [result()])
    add_run(store, **sweep)
    text, first_end = scrape(store), FIRST_DAY + timedelta(minutes=10)
    assert values(text, "farm_incomplete_runs") == [1]
    assert values(text, "farm_last_success_timestamp_seconds") == [first_end.timestamp()]
    finished = values(text, "farm_last_run_finished_timestamp_seconds")
    assert finished == [(first_end + timedelta(days=1)).timestamp()]
    add_run(store, [result()])
    assert values(scrape(store), "farm_incomplete_runs") == [0]


def test_success_on_one_soc_does_not_make_up_for_another(store):
    add_run(store, [result(soc="Ascend950")], stopped_by="a lost node")
    add_run(store, [result()])
    assert values(scrape(store), "farm_incomplete_runs") == [1]


def test_a_quarantine_is_counted_until_the_device_is_released(store):
    add_run(store, [result()])
    withdraw(store, Withdrawal(device_id="a", state="quarantined", reason="", soc="Ascend910B"))
    assert values(scrape(store), "farm_quarantined_devices", soc="Ascend910B") == [1]
    release(store, "a")
    assert values(scrape(store), "farm_quarantined_devices", soc="Ascend910B") == [0]


def test_damaged_files_are_named_and_counted_and_the_others_answer(store):
    _, second, third = (add_run(store, [result()]) for _ in range(3))
    store.folder(second.run_id).record.write_text("{")
    store.folder(third.run_id).parquet.write_bytes(b"PAR1")
    (store.root / "devices.json").write_text("[")
    done = invoke("metrics", "--results", store.root)
    assert values(done.stdout, "farm_damaged_files") == [3]
    assert cases(store) == {"passed": 1}
    assert all(name in done.stderr for name in (second.run_id, third.run_id, "devices.json"))


def test_an_empty_store_says_how_to_fill_it_and_is_not_created(store):
    done = invoke("metrics", "--results", store.root)
    assert done.exit_code == 0
    assert "farm run" in done.stderr
    assert not values(done.stdout, "farm_last_run_finished_timestamp_seconds")
    assert not store.root.exists()


def test_the_textfile_and_json_hold_what_is_printed(store, tmp_path):
    add_run(store, [result()])
    done = invoke("metrics", "--results", store.root, "--textfile", tmp_path / "farm.prom")
    assert (done.stdout, (tmp_path / "farm.prom").read_text()) == ("", scrape(store))
    records = json.loads(invoke("metrics", "--results", store.root, "--format", "json").stdout)
    assert {"name": "farm_live_runs", "labels": {"track": "default"}, "value": 0} in records


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--textfile", "no/such/folder/farm.prom", "cannot write"),
        ("--push", "", "is not an address"),
        ("--push", "ftp://127.0.0.1", "is not an address"),
        ("--push", "http://127.0.0.1:port", "is not an address"),
    ],
)
def test_a_bad_destination_is_a_usage_error(store, option, value, message):
    done = invoke("metrics", "--results", store.root, option, value)
    assert done.exit_code == 2
    assert message in done.stderr
