from datetime import datetime, timezone

import numpy as np
import pytest

from farm.analysis.expectations import Expectations, recent_runs
from farm.analysis.regressions import read_changes
from farm.store.layout import Store
from farm.store.runs import Run
from tests.support.stores import add_run, add_series, day_of, remeasured, result

CASE = result()["case_id"], "Ascend910B"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def expectations(store, track="default", provider="torch"):
    tonight = Run(run_id="tonight", started_at=datetime.now(timezone.utc))
    return Expectations.load(store, recent_runs(store, track, provider, tonight))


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


@pytest.mark.parametrize("good_nights", [1, 3, 10])
@pytest.mark.parametrize("device", ["cpu", "npu"])
def test_a_doubling_alerts_from_its_first_night_until_it_is_mended(store, good_nights, device):
    rng = np.random.default_rng(good_nights)
    nights = [100] * good_nights + [200] * 6 + [100] * 2
    for level in nights:
        first, second = level * rng.normal(1, 0.01, 2)
        attempts = remeasured("Add", first, second, device=device)
        again = expectations(store).looks_slower(attempts[0])
        add_run(store, attempts if again else attempts[:1])
        still_open = read_changes(store, store.runs()).open
        starts = [day_of(change.started_at) for change in still_open]
        assert starts == ([good_nights] if level == 200 else [])
