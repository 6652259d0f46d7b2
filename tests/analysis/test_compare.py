import pytest

from farm.store.layout import Store
from tests.support.command import invoke
from tests.support.stores import add_run, records, result


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def compared(store, lefts, rights):
    on_950 = [row | {"soc": "Ascend950", "chip": "Ascend950PR"} for row in rights]
    add_run(store, [*lefts, *on_950])
    return records(store, "compare", "Ascend910B", "950", status=0)


def counts(found):
    return found["paired"], found["only_left"], found["only_right"]


def test_ids_pair_first_and_then_names_that_differ_by_a_suffix(store):
    linear = {"op": "LinearOperation", "dtype": "bf16"}
    lefts = [result("Add", latency_us=20.0), result("Gemm910B", latency_us=80.0, **linear)]
    rights = [result("Add", latency_us=10.0), result("Gemm_950", latency_us=10.0, **linear)]
    found = compared(store, [*lefts, result("Old")], [*rights, result("Fp8"), result("Fp4")])
    assert counts(found) == (2, 1, 2)
    assert [pair["paired_by"] for pair in found["pairs"]] == ["case_id", "name"]
    assert found["geomean_speedup"] == pytest.approx(4)
    assert [mean["geomean_speedup"] for mean in found["by_op"]] == pytest.approx([2, 8])
    assert [mean["name"] for mean in found["by_dtype"]] == ["bf16", "float16"]
    table = invoke("compare", "910B", "950", "--results", store.root).stdout
    assert "Ascend950 is 4x as fast as Ascend910B" in table


def test_a_failed_case_has_no_speedup_and_shows_as_one_sided(store):
    left = result(latency_us=20.0, error_ratio=0.5)
    found = compared(store, [left], [result(latency_us=1.0, error_ratio=3.0, status="failed")])
    [pair] = found["one_sided"]
    assert (found["geomean_speedup"], pair["speedup"], pair["error_difference"]) == (
        None,
        None,
        2.5,
    )


def test_names_pair_only_within_an_operator_and_file_and_in_one_way(store):
    lefts = [result("A910B"), result("B910B"), result("C910B"), result("C910B", case_id="other")]
    rights = [result("A950", op="Other"), result("B950", source_file="b.csv"), result("C950")]
    found = compared(store, [*lefts, result("D")], [*rights, result("D", case_id="unlike")])
    assert (counts(found), found["ambiguous"]) == ((0, 5, 4), ["C910B"])


def test_each_case_counts_with_its_latest_result(store):
    add_run(store, [result("Retired")], day=-60)
    add_run(store, [result("Add", latency_us=99.0), result("Mul", latency_us=30.0)])
    rights = [result("Add", latency_us=10.0), result("Mul", latency_us=10.0)]
    twins = [result("Add", latency_us=latency) for latency in (10.0, 30.0, 900.0)]
    found = compared(store, [*twins, result("For950", status="skipped")], rights)
    assert (counts(found), found["geomean_speedup"]) == ((2, 0, 0), pytest.approx(3))


def test_unlike_timings_give_no_speedup(store):
    right = result(latency_us=10.0, timing_method="event/cold")
    assert compared(store, [result(latency_us=20.0)], [right])["geomean_speedup"] is None


def test_a_cpu_never_stands_in_for_a_soc(store):
    add_run(store, [result(), result(soc="cpu", target_soc="Ascend950")])
    done = invoke("compare", "Ascend910B", "Ascend950", "--results", store.root)
    assert done.exit_code == 2
    assert (
        "nothing on this track ran on Ascend950 lately; its SoCs are Ascend910B, cpu" in done.stderr
    )
