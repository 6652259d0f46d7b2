import pytest

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, records, result


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("results"))
    for night in range(10):
        rows = [
            result("Add", latency_us=100.0 if night < 6 else 400.0, error_ratio=0.25),
            result("Mul", latency_us=25.0, error_ratio=0.5),
            result("Gemm", op="LinearOperation", status="failed" if night == 9 else "passed"),
            result("Refused", judged_by="rules"),
            result("Sim", op="tadd", cycles=3000 + 300 * (night >= 8), soc="Ascend950"),
        ]
        add_run(store, rows)
    return store


def test_a_case_has_a_point_a_run_and_its_change_is_marked(store):
    points = records(store, "trend", "Add", status=0)
    assert [point["latency_us"] for point in points] == [100] * 6 + [400] * 4
    assert {point["error_ratio"] for point in points} == {0.25}
    marks = {night: point["changes"] for night, point in enumerate(points) if point["changes"]}
    assert marks == {6: ["100 -> 400 us (+300.0%)"]}
    assert records(store, "trend", points[0]["case_id"][:8]) == points
    assert "100 -> 400 us" in invoke("trend", "Add", "--results", store.root).stdout


def test_cycles_have_a_column_of_their_own(store):
    *_, last = records(store, "trend", "Sim")
    assert (last["cycles"], last["latency_us"]) == (3300, None)
    assert records(store, "trend", "--soc", "950")[-1]["cycles_index"] == pytest.approx(1.1)


def test_the_suite_has_a_point_for_each_run_and_soc(store):
    points = records(store, "trend", "--soc", "910B")
    assert [point["worse"] for point in points] == [0] * 6 + [1, 0, 0, 1]
    last = points[-1]
    assert (last["cases"], last["passed"], last["tested"], last["error_ratio"]) == (4, 2, 3, 0.5)
    assert [last["latency_us"], last["latency_index"]] == pytest.approx([100, 2])


def test_an_operator_and_its_last_runs(store):
    points = records(store, "trend", "--op", "linear", "--last", "2")
    assert [(point["pass_rate"], point["latency_us"]) for point in points] == [(1, None), (0, None)]


@pytest.mark.parametrize("flags", [["Sub"], ["--op", "Softmax"], ["--track", "nightly"]])
def test_an_unknown_name_gets_the_known_ones(store, flags):
    done = invoke("trend", *flags, "--results", store.root)
    assert done.exit_code == 2
    assert any(known in done.stderr for known in ("Mul", "LinearOperation", "default"))
