import itertools
import time

import pytest

from farm.devices.cpu import Cpu
from farm.execution.timing import measure
from farm.settings import TimingSettings


class Scripted(Cpu):
    """Its clock is the sum of what the work returns."""

    flushes = 0

    def time_us(self, work, times):
        return sum(work() for _ in range(times))

    def flush_cache(self):
        self.flushes += 1

    def peak_memory(self, work):
        return 0


@pytest.fixture(autouse=True)
def _quiet_host(monkeypatch):
    monkeypatch.setattr("farm.execution.timing._preemptions", lambda: 0)


def work(*times):
    return itertools.cycle(times).__next__


def test_a_steady_kernel_settles_at_once_and_outliers_do_not_move_it():
    timing = measure(Scripted(), TimingSettings(budget_s=60), work(*[900] * 9, 90_000))
    assert (timing.latency_us, timing.latency_spread_us) == (900, 0)
    assert (len(timing.samples_us), max(timing.samples_us)) == (20, 90_000)


def test_a_noisy_kernel_is_sampled_until_time_is_up():
    patient = measure(Scripted(), TimingSettings(budget_s=60), work(600, 900, 1200))
    hurried = measure(Scripted(), TimingSettings(budget_s=1e-9), work(600, 900, 1200))
    assert len(hurried.samples_us) == 5
    assert len(patient.samples_us) > 20


def test_drift_hits_the_baseline_alike():
    slowdown = itertools.count(1000)
    baseline = ("other", lambda: 3 * next(slowdown))
    timing = measure(Scripted(), TimingSettings(), lambda: next(slowdown), baseline)
    assert timing.speedup == pytest.approx(3, rel=0.01)


def test_a_cold_cache_is_flushed_before_every_execution_and_named():
    device = Scripted()
    timing = measure(device, TimingSettings(cache="cold"), work(10))
    assert (timing.timing_method, timing.latency_us) == ("host-clock/cold", 10)
    assert device.flushes == len(timing.samples_us)


def test_ranks_make_equally_many_calls_however_long_each_takes():
    def calls(time):
        count = itertools.count()
        measure(Scripted(), TimingSettings(), lambda: next(count) * 0 + time, fixed_samples=7)
        return next(count)

    assert calls(1) == calls(10_000)


def test_samples_that_lost_their_core_are_dropped_or_else_mark_the_result(monkeypatch):
    switches = []
    monkeypatch.setattr("farm.execution.timing._preemptions", lambda: len(switches))

    def preempted():
        switches.append(time.sleep(0.001))
        return 9000

    turns = itertools.cycle([preempted, preempted, lambda: 900])
    mostly = measure(Scripted(), TimingSettings(budget_s=60), lambda: next(turns)())
    always = measure(Scripted(), TimingSettings(budget_s=0.01), preempted)
    assert (mostly.latency_us, mostly.disturbed) == (900, False)
    assert (always.latency_us, always.disturbed) == (9000, True)


def test_peak_memory_on_the_cpu_counts_temporaries():
    import torch

    x = torch.ones(1 << 16)
    assert Cpu().peak_memory(lambda: (x + 1) * 2) == pytest.approx(2 * x.nbytes, abs=64)
