import pytest

from farm.analysis.expectations import Expectations
from farm.store.layout import Store
from tests.support.stores import add_run, add_series, live_run, result

CASE = result()["case_id"], "Ascend910B"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def expectations(store, track="default", provider="torch"):
    tonight = live_run(store, [])
    tonight.finish()
    return Expectations.load(store, track, provider, tonight.run)


def test_an_empty_store_expects_nothing(store):
    expected = expectations(store)
    assert expected.duration_s(*CASE) is None
    assert expected.last_device(*CASE) is None
    assert not expected.looks_slower(result(latency_us=1e9))


def test_the_latest_duration_and_card_are_remembered(store):
    add_series(store, latency_us=10.0, duration_s=[1.0, 3.0], device_id=["a:npu:0", "a:npu:5"])
    expected = expectations(store)
    assert (expected.duration_s(*CASE), expected.last_device(*CASE)) == (3.0, "a:npu:5")


def test_a_result_looks_slower_against_its_own_noise(store):
    for steady, noisy in zip([100, 101, 99] * 3, [100, 120, 85] * 3, strict=True):
        add_run(store, [result("Steady", latency_us=steady), result("Noisy", latency_us=noisy)])
    expected = expectations(store)
    assert expected.looks_slower(result("Steady", latency_us=112.0))
    assert not expected.looks_slower(result("Steady", latency_us=103.0))
    assert not expected.looks_slower(result("Noisy", latency_us=125.0))
    assert expected.looks_slower(result("Noisy", latency_us=200.0))


@pytest.mark.parametrize(
    "unlike",
    [{"chip": "Ascend910B4"}, {"timing_method": "event/cold"}, {"disturbed": True}, {"soc": "cpu"}],
)
def test_only_like_is_held_against_like(store, unlike):
    add_series(store, latency_us=[100.0] * 3)
    assert not expectations(store).looks_slower(result(latency_us=300.0, **unlike))


def test_other_tracks_and_providers_have_no_say(store):
    add_series(store, latency_us=[100.0] * 3)
    assert not expectations(store, track="branch").looks_slower(result(latency_us=300.0))
    assert not expectations(store, provider="atb").looks_slower(result(latency_us=300.0))
