import numpy as np
import pytest

from farm.store.layout import Store
from tests.support.changes import around, changes, still_open
from tests.support.command import invoke
from tests.support.stores import (
    add_run,
    add_series,
    damage,
    live_run,
    records,
    remeasured,
    result,
)

CPU = {"soc": "cpu", "device": "cpu", "chip": "Xeon"}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_a_slip_that_still_passes_opens_on_its_first_run_and_closes_when_mended(store):
    add_series(store, error_ratio=[0.12, 0.12])
    assert records(store, "regressions", status=0) == []
    [third] = add_series(store, error_ratio=[0.87])
    [change] = records(store, "regressions", status=1)
    expected = {"kind": "precision", "case_name": "Add", "soc": "Ascend910B", "before": 0.12}
    expected |= {"after": 0.87, "started_at": third.started_at.isoformat()}
    assert change.items() >= expected.items()
    add_series(store, error_ratio=[0.12])
    assert records(store, "regressions", status=0) == []
    assert changes(store, "state") == [("improvement",), ("recovered",)]
    assert invoke("regressions", "--all", "--results", store.root).exit_code == 0


def test_a_step_is_reported_once_with_its_start_and_both_levels(store):
    runs = add_series(store, latency_us=around(100, 12) + around(120, 4))
    [change] = records(store, "regressions", status=1)
    assert (change["kind"], change["unit"], change["run_id"]) == ("latency", "us", runs[12].run_id)
    assert [change["before"], change["after"]] == pytest.approx([100, 120], rel=0.02)
    add_series(store, latency_us=around(100, 3))
    assert still_open(store) == []


def test_gaps_and_disturbed_timings_neither_alarm_nor_hide_a_step(store):
    add_series(store, latency_us=[*around(100, 8), None, 0.0, float("nan"), float("inf")])
    add_series(store, latency_us=[300.0] * 4, disturbed=True)
    assert changes(store, "kind") == []
    add_series(store, latency_us=[130.0, float("nan"), 131.0, None, 129.0])
    assert still_open(store) == [("latency", "Add")]


@pytest.mark.parametrize(
    "afresh",
    [{"chip": "Ascend910B4"}, {"timing_method": "event/cold"}, {"provider": "atb"}, {"track": "b"}],
)
def test_only_like_latencies_are_compared(store, afresh):
    add_series(store, latency_us=around(100, 6))
    add_series(store, latency_us=around(200, 6), **afresh)
    assert changes(store, "kind") == []


def test_another_seed_or_tolerance_starts_the_errors_afresh(store):
    add_series(store, error_ratio=[0.1, 0.1, 0.9], error_basis=["seed 0", "seed 0", "seed 1"])
    assert changes(store, "kind") == []


def test_rows_that_share_an_id_count_as_their_worst_and_a_rename_keeps_the_history(store):
    add_run(store, [result("Old", case_id="same", error_ratio=0.1)])
    twins = [result("New", case_id="same", error_ratio=ratio) for ratio in (0.1, 0.6, 0.1)]
    add_run(store, twins)
    assert changes(store, "case_name", "after") == [("New", 0.6)]


def test_a_slowdown_measured_twice_alerts_tonight_but_one_slow_card_does_not(store):
    for latency in around(100, 5):
        add_run(store, [result(name, latency_us=latency) for name in ("Kernel", "Card", "Once")])
    tonight = [*remeasured("Kernel", 115.0, 116.0), *remeasured("Card", 150.0, 100.0)]
    add_run(store, [*tonight, result("Once", latency_us=150.0)])
    assert changes(store, "case_name", "evidence", "state") == [("Kernel", "confirmed", "open")]
    add_run(store, [result("Kernel", latency_us=100.0)])
    assert still_open(store) == []


def on_a_host(store, paces, host=None, **columns):
    """A run for each pace, measured twice where it is slow. `host` is each run's own pace."""
    rng = np.random.default_rng(len(paces))
    for pace, host_pace in zip(paces, host or [1] * len(paces), strict=True):
        rows = []
        for case, factor in enumerate(np.broadcast_to(pace, 6)):
            first, second = 100 * (case + 1) * factor * rng.normal(1, 0.03, 2)
            work = (300.0 + case) * host_pace
            attempts = remeasured(f"Case{case}", first, second, fixed_work_us=work, **columns)
            rows += attempts if factor > 1.2 else attempts[:1]
        add_run(store, rows)


def test_a_cpu_timing_that_was_interrupted_throughout_confirms_nothing(store):
    add_series(store, latency_us=around(1000, 4), **CPU)
    add_run(store, remeasured("Add", 2574.0, 6883.0, latency_spread_us=13_000.0, **CPU))
    assert changes(store, "kind") == []


def test_a_busy_host_is_no_regression_but_a_doubling_on_it_is(store):
    paces = [1, 1, 1.1, 1, 1, 1, 1.6, 1.65, 1.6, 1.65]
    on_a_host(store, paces, host=paces, **CPU)
    assert changes(store, "kind") == []
    on_a_host(store, [[3, 1.5, 1.5, 1.5, 1.5, 1.5]], host=[1.5], **CPU)
    assert still_open(store) == [("latency", "Case0")]


def test_cases_that_slow_together_on_a_steady_host_have_regressed(store):
    on_a_host(store, [1] * 6 + [1.65] * 4, **CPU)
    assert len(still_open(store)) == 6


def test_a_kernel_that_does_not_feel_a_slow_host_neither_improves_nor_recovers(store):
    on_a_host(store, [1] * 8 + [2] * 7, host=[1, 1, 1, 2, 2, 2] + [1] * 6 + [2] * 3, **CPU)
    assert changes(store, "state") == [("open",)] * 6


@pytest.mark.parametrize(("pace", "columns"), [(2, CPU), (1.3, {})])
def test_a_whole_suite_that_doubles_on_a_cpu_or_slows_on_a_card_is_one_group(store, pace, columns):
    on_a_host(store, [1] * 8 + [pace], **columns)
    groups = changes(store, "group", flags=())
    assert (len(groups), len(set(groups))) == (6, 1)


def test_one_run_shows_a_change_in_cycles_which_never_meet_microseconds(store):
    add_series(store, cycles=[3367, 3367, 3400], latency_us=[50.0, 50.0, 50.0])
    assert changes(store, "kind", "unit", "before", "after") == [("latency", "cycles", 3367, 3400)]
    add_series(store, cycles=[3367])
    assert still_open(store) == []


def test_a_rebuilt_kernel_is_blamed_on_its_sources_and_tools_and_not_on_its_host(store):
    add_series(
        store,
        cycles=[133, 153],
        chip=["Xeon", "Kunpeng"],
        node=["one", "other"],
        files=['{"sources.tar.gz": "ab12"}', '{"sources.tar.gz": "cd34"}'],
        details=['{"versions": ["CANN 8"]}', '{"versions": ["CANN 9"]}'],
    )
    assert changes(store, "suspects") == [
        (["sources.tar.gz ab12 -> cd34", "tools CANN 8 -> CANN 9"],)
    ]


@pytest.mark.parametrize(
    ("devices", "suspects"),
    [
        (["a:npu:0", "a:npu:1"], ["card a:npu:0 -> a:npu:1"]),
        (["a:npu:0", "b:npu:1"], ["node a -> b"]),
        (["a:cpu:0", "a:cpu:1"], []),
    ],
)
def test_another_card_or_node_is_a_suspect(store, devices, suspects):
    nodes, kinds = ([each.split(":")[part] for each in devices] for part in (0, 1))
    add_series(store, error_ratio=[0.1, 0.5], device_id=devices, node=nodes, device=kinds)
    assert changes(store, "suspects") == [(suspects,)]


def test_changes_that_start_together_share_a_group_and_name_what_differed(store):
    for commit, cann, ratios in [
        ("aaa", "8.1", (0.1, 0.1, 0.1)),
        ("bbb", "8.2", (0.5, 0.5, 0.1)),
        ("bbb", "8.2", (0.5, 0.5, 0.5)),
    ]:
        rows = [result(name, error_ratio=ratio) for name, ratio in zip("ABC", ratios, strict=True)]
        add_run(store, rows, labels={"commit": commit}, builds={"node1": {"cann": cann}})
    c, a, b = records(store, "regressions")
    assert a["group"] == b["group"] != c["group"]
    assert (a["suspects"], c["suspects"]) == (["commit aaa..bbb", "cann 8.1 -> 8.2"], [])
    assert "commit aaa..bbb" in invoke("regressions", "--results", store.root).stdout


def test_a_sweep_counts_once_it_has_ended(store):
    add_run(store, [result()])
    writer = live_run(store, [result(status="failed")])
    assert still_open(store) == []
    writer.finish("interrupted")
    assert still_open(store) == [("status", "Add")]


def test_filters_narrow_the_list_and_the_exit_status(store):
    sound = result("Gemm", op="LinearOperation", soc="Ascend950")
    for error in (0.1, 0.5):
        add_run(store, [result(error_ratio=error), sound])
    assert len(records(store, "regressions", "--op", "elewise", "--soc", "910b", status=1)) == 1
    for flags in (["--kind", "latency"], ["--op", "Linear"], ["--soc", "950"]):
        assert records(store, "regressions", *flags, status=0) == []


@pytest.mark.parametrize("where", ["end", "middle"])
def test_a_damaged_run_is_named_and_the_others_answer(store, where):
    path = damage(store, add_series(store, error_ratio=[0.1, 0.1, 0.5])[1], where)
    assert still_open(store) == [("precision", "Add")]
    assert f"{path} is damaged" in invoke("regressions", "--results", store.root).stderr


@pytest.mark.parametrize("command", [["regressions"], ["trend"], ["trend", "--last", "1"]])
def test_a_store_whose_only_run_is_damaged_or_running_still_answers(store, command):
    writer = live_run(store, [result()])
    assert records(store, *command) == []
    writer.finish()
    damage(store, writer.run)
    assert records(store, *command, status=3 if command == ["regressions"] else 0) == []


def test_a_latency_that_moves_between_two_levels_is_no_regression(store):
    slow = [letter == "H" for letter in "LHLLHLHHLLLLLLLHHLLHHLLLHHLHHH"]
    add_series(store, latency_us=(np.where(slow, 1.3, 1) * around(100, 30)).tolist())
    assert records(store, "regressions", status=0) == []


def test_one_dip_does_not_hide_the_creep_that_follows(store):
    add_series(store, error_ratio=[0.1, 0.115, 0.127, *(0.105 * 1.1**night for night in range(24))])
    [change] = records(store, "regressions", status=1)
    assert (change["evidence"], change["latest"]) == ("creep", pytest.approx(0.94, abs=0.01))
    assert change["before"] < 0.13
    assert change["after"] > 0.7
