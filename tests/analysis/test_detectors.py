from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import series
from farm.analysis.detectors import latency
from farm.analysis.detectors.exact import detect_errors, detect_exact


def detect(*lines, remeasured=()):
    offsets = np.array([0, *accumulate(map(len, lines))])
    values, twice = np.concatenate(lines), np.array(remeasured, int)
    found = dict(latency.detect(values, offsets, None, twice, values[twice]))
    return [found.get(line, []) for line in range(len(lines))]


def noise(runs, size=0.01, seed=0):
    return np.random.default_rng(seed).normal(1, size, runs)


@pytest.mark.parametrize("seed", range(3))
def test_steps_are_found_soon_and_flat_series_stay_quiet(seed):
    rng = np.random.default_rng(seed)
    made = [make(rng) for make in (series.flat, series.stepped, series.fresh) for _ in range(1000)]
    found = [[each.at for each in of] for of in detect(*(each.values for each in made))]
    assert series.f1(made[:2000], found[:2000]) >= 0.97
    assert sum(map(bool, found[:1000])) <= 5
    assert sum(series.hits([series.RUNS - 3], points) for points in found[2000:]) >= 950


def still_open(points):
    return [point for point in points if point.worse and point.recovered_at is None]


@pytest.mark.parametrize("seed", range(3))
def test_series_with_no_single_level_stay_quiet_until_a_step_clears_them(seed):
    rng = np.random.default_rng(seed)
    made = [make(rng) for make in series.IRREGULAR.values() for _ in range(150)]
    alarms = [bool(still_open(of)) for of in detect(*(each.values for each in made))]
    found = [bool(still_open(of)) for of in detect(*(series.cleared(rng, each) for each in made))]
    assert np.mean(alarms) <= 0.01
    assert np.mean(found) >= 0.95


def two_levels(runs, seed=0):
    return np.where(np.random.default_rng(seed).random(runs) < 0.4, 130, 100) * noise(runs)


def test_a_step_out_of_two_levels_is_open_until_it_is_mended():
    stepped = np.repeat([1, 1.5, 1], [40, 20, 3]) * two_levels(63)
    [[rise], [mended]] = ([p for p in of if p.worse] for of in detect(stepped[:60], stepped))
    assert (rise.at, rise.recovered_at, mended.recovered_at) == (40, None, 60)


def test_staying_at_the_upper_level_is_a_slowdown():
    [points] = detect(np.concatenate([two_levels(50), 130 * noise(25)]))
    assert [point.at for point in still_open(points)] == [pytest.approx(50, abs=4)]


def test_two_measurements_above_the_upper_level_alert_at_once_and_those_at_it_do_not():
    usual, slower = (np.append(two_levels(40), last) for last in (130, 150))
    [], [rise] = map(still_open, detect(usual, slower, remeasured=[40, 81]))
    assert (rise.at, rise.evidence) == (40, "confirmed")


def test_a_regression_that_comes_back_once_is_not_taken_for_noise():
    [points] = detect(np.repeat([100, 130, 100, 130], [10, 5, 10, 3]) * noise(28))
    assert [point.at for point in still_open(points)] == [25]


def test_the_same_through_import_and_regressions():
    rng = np.random.default_rng(7)
    made = [make(rng) for make in (series.flat, series.stepped) for _ in range(100)]
    assert series.f1(made, series.by_farm(made)) >= 0.97


def test_slow_creep_is_one_open_regression_against_the_best_level():
    [[creep]] = detect(100 * np.linspace(1, 1.2, 100) * noise(100))
    assert (creep.evidence, creep.worse, creep.recovered_at) == ("creep", True, None)
    assert creep.after / creep.before > 1.1


def test_a_step_under_the_smallest_size_is_not_reported_however_clear():
    assert detect(np.repeat([100, 102.0], 50) * noise(100, 0.001)) == [[]]


def test_a_partial_repair_leaves_the_regression_open():
    [[slower, faster]] = detect(np.repeat([100, 150, 125.0], 20) * noise(60))
    assert (slower.at, slower.recovered_at, faster.at, faster.worse) == (20, None, 40, False)


def test_two_spikes_in_a_row_are_no_step():
    assert detect(np.array([100.0] * 30 + [180, 150] + [100] * 30) * noise(62)) == [[]]


LINES = st.lists(
    st.lists(st.floats(1e-3, 1e9) | st.sampled_from([1.0, 2.0]), min_size=1), min_size=1
)


@given(LINES, st.randoms())
def test_any_series_give_findings_within_them(lines, random):
    twice = [point for point in range(sum(map(len, lines))) if random.random() < 0.5]
    for line, points in zip(lines, detect(*lines, remeasured=twice), strict=True):
        for point in points:
            assert 0 < point.at < len(line)
            assert min(line) * 0.999 <= min(point.before, point.after)
            assert max(point.before, point.after) <= max(line) * 1.001


@given(st.floats(1e-3, 1e6), st.integers(0, 1000))
def test_the_unit_of_time_makes_no_difference(scale, seed):
    values = np.array(series.stepped(np.random.default_rng(seed)).values)
    one, other = detect(values, values * scale)
    assert [point.at for point in one] == [point.at for point in other]


def test_errors_that_wobble_must_move_by_more_and_small_rises_add_up():
    assert detect_errors([0.30, 0.33, 0.29, 0.32, 0.28, 0.33, 0.39]) == []
    [creep] = detect_errors([0.1] * 5 + [0.11, 0.12, 0.13])
    assert (creep.at, creep.evidence) == (7, "creep")


def test_an_exact_kernel_that_stops_being_exact():
    [rise] = detect_errors([0.0, 0.0, 0.02])
    assert (rise.at, rise.before, rise.after) == (2, 0, 0.02)


def test_cycles_recover_only_at_or_below_where_they_were():
    rise, *_ = detect_exact([100, 110, 105, 100])
    assert (rise.at, rise.recovered_at) == (1, 3)
