import json

import pytest

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, damage, records, remeasured, result


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def test_pass_rates_keep_what_our_rules_judged_apart(store):
    rows = [result("A"), result("B", status="failed"), result("C", status="skipped")]
    rows += [result(f"Refused{n}", judged_by="rules") for n in range(5)]
    add_run(store, [*rows, result("D", op="LinearOperation", dtype="bf16", status="error")])
    rates = records(store, "report", status=1)["pass_rates"]
    elewise, linear = rates["op"]
    assert (elewise["passed"], elewise["tested"], elewise["pass_rate"]) == (1, 2, 0.5)
    assert (elewise["rules_passed"], elewise["rules_tested"], elewise["skipped"]) == (5, 5, 1)
    assert (linear["pass_rate"], linear["error"]) == (None, 1)
    assert [rate["name"] for rate in rates["dtype"]] == ["bf16", "float16"]
    assert [rate["name"] for rate in rates["soc"]] == ["Ascend910B"]


def test_speedups_are_geometric_means_of_the_cases_that_passed(store):
    timed = {"latency_us": 10.0, "baseline": "torch"}
    rows = [result("A", speedup=2.0, **timed), result("B", speedup=8.0, **timed)]
    add_run(store, [*rows, result("C", speedup=100.0, status="failed", **timed)])
    [speedup] = records(store, "report", status=1)["speedups"]
    assert (speedup["cases"], speedup["geomean"]) == (2, pytest.approx(4))


def test_a_case_that_is_slow_on_one_card_only_points_at_that_card(store):
    add_run(store, [*remeasured("A", 20.0, 10.0), *remeasured("B", 20.0, 20.0)])
    cards = records(store, "report")["slow_cards"]
    assert cards == [{"device_id": "node1:npu:0", "cases": 1, "slowdown": pytest.approx(2)}]


@pytest.mark.parametrize(
    ("rows", "run", "status"),
    [
        ([result(), result("B", status="skipped")], {}, 0),
        ([result(), result("B", status="skipped")], {"job": {"strict": True}}, 1),
        ([result(), result("B", status="invalid")], {}, 1),
        ([result(status="crashed", known_failure="being fixed")], {}, 0),
        ([result(status="unsupported")], {}, 3),
        ([], {}, 3),
        ([result()], {"stopped_by": "the deadline"}, 3),
    ],
)
@pytest.mark.parametrize("form", ["table", "json", "csv"])
def test_it_exits_as_the_run_did(store, rows, run, status, form):
    add_run(store, rows, **run)
    assert invoke("report", "--results", store.root, "--format", form).exit_code == status


def test_the_table_shows_each_kind_of_result(store):
    stages = [{"name": "build", "status": "passed", "seconds": 2.5}]
    details = json.dumps({"stages": stages, "notes": ["match rate 100%"]})
    rows = [
        result("[red]Bad\x1b[2J", status="failed", reason="3 elements differ"),
        result("Wobbly", flaky=True),
        result("Sim", cycles=3367),
        result("Gelu", details=details),
        *(result(f"Perf{n}", latency_us=12.5) for n in range(30)),
    ]
    add_run(store, rows)
    text = invoke("report", "--results", store.root).stdout
    for part in ("[red]Bad\\x1b[2J", "3 elements differ", "Wobbly", "3367", "match rate 100%"):
        assert part in text
    assert "and 5 more" in text
    assert "Perf29" in invoke("report", "--all", "--results", store.root).stdout


def test_it_reads_no_other_run_and_names_its_own_if_damaged(store):
    path = damage(store, add_run(store, [result()]))
    add_run(store, [result()])
    assert invoke("report", "--results", store.root).stderr == ""
    done = invoke("report", "previous", "--results", store.root)
    assert (done.exit_code, done.stderr) == (3, f"Error: {path} is damaged\n")


def test_files_are_written_only_if_every_name_will_do(store, tmp_path):
    add_run(store, [result()])
    good = ["report", "--results", store.root, "-o", tmp_path / "junit.xml"]
    assert invoke(*good, "-o", tmp_path / "report.doc").exit_code == 2
    assert not (tmp_path / "junit.xml").exists()
    assert invoke(*good).exit_code == 0
    assert "<testcase" in (tmp_path / "junit.xml").read_text()


@pytest.mark.parametrize(
    "command",
    [["report"], ["regressions"], ["trend"], ["diff", "previous", "latest"], ["compare", "a", "b"]],
)
def test_an_empty_store_says_how_to_fill_it(store, command):
    done = invoke(*command, "--results", store.root)
    assert done.exit_code == 2
    assert "`farm run` or `farm import`" in done.stderr
