import time

import torch

from farm.devices.cpu import Cpu
from farm.formats.custom.evaluation.racing import race
from farm.settings import TimingSettings


def test_no_timed_call_sees_values_that_came_before_and_sleep_counts():
    seen = []

    def sleeper(x, lengths):
        seen.append((tuple(x.tolist()), tuple(lengths.tolist())))
        time.sleep(0.002)

    inputs = [torch.arange(10_000.0), torch.arange(3)]
    timing = race(Cpu(), TimingSettings(budget_s=0.01), sleeper, sleeper, inputs)
    values, lengths = zip(*seen, strict=True)
    assert len(set(values)) == len(values) > 10
    assert set(lengths) == {(0, 1, 2)}
    assert timing.latency_us >= 1900
