"""Measuring latency: warm up, then sample until the median has settled or time is up."""

import math
import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from farm.devices.base import Device
from farm.execution.host_speed import fixed_work_us
from farm.outcome import Timing
from farm.settings import TimingSettings

T = TypeVar("T")
Work = Callable[[], object]

_WARM_UP_S = 0.02
_SAMPLE_US = 500
"""A shorter kernel is repeated within a sample, so that reading the clock does not count."""
_FEWEST_SAMPLES = 5
_ROUND = 20
"""This many samples are taken between two checks of the median."""
_MOST_SAMPLES = 400
_RUNNING_SHARE = 0.95
_TURN_SAMPLES = 3
_LONG_US = 2000
"""A kernel that takes longer has one sample in a turn."""


def measure(
    device: Device,
    settings: TimingSettings,
    work: Work,
    baseline: tuple[str, Work] | None = None,
    *,
    fixed_samples: int | None = None,
) -> Timing:
    """Times `work`, taking turns with the named baseline so that drift hits both alike.

    The ranks of a collective must make equally many calls, which `fixed_samples` sees to.
    """
    works = [work, baseline[1]] if baseline else [work]
    disturbed = device.used_by_others()
    host_before = fixed_work_us() if device.kind == "cpu" else None
    peak = device.peak_memory(work)
    repeats = [_warm_up(device, each, in_step=fixed_samples is not None) for each in works]

    def take_round() -> list[float]:
        return [_take_sample(device, settings, *each) for each in zip(works, repeats, strict=True)]

    def settled(rounds: Sequence[Sequence[float]]) -> bool:
        columns = zip(*rounds, strict=True)
        return len(rounds) % _ROUND == 0 and all(_settled(c, settings.precision) for c in columns)

    rounds, preempted = take_rounds(take_round, settings.budget_s, settled, fixed=fixed_samples)
    samples = list(zip(*rounds, strict=True))
    return replace(
        summary(method_name(device, settings), samples[0], baseline and (baseline[0], samples[1])),
        peak_memory_bytes=peak,
        # With the lower time, a kernel that leaves the host busy cannot excuse its own slowdown.
        fixed_work_us=host_before and min(host_before, fixed_work_us()),
        disturbed=disturbed or preempted or device.used_by_others(),
    )


def summary(
    method: str, samples: tuple[float, ...], baseline: tuple[str, Sequence[float]] | None
) -> Timing:
    """`baseline` is its name and its samples."""
    low, median, high = map(float, np.percentile(samples, [25, 50, 75]))
    baseline_median = float(np.median(baseline[1])) if baseline else None
    return Timing(
        latency_us=median,
        timing_method=method,
        latency_spread_us=high - low,
        samples_us=samples,
        baseline=baseline[0] if baseline else None,
        baseline_latency_us=baseline_median,
        speedup=baseline_median / median if baseline_median and median else None,
    )


def method_name(device: Device, settings: TimingSettings) -> str:
    return f"{device.clock}/{settings.cache}"


class TurnTimer:
    """Times a kernel in short turns, between which another process times its own."""

    def __init__(self, device: Device, settings: TimingSettings, work: Work) -> None:
        repeats = _warm_up(device, work, in_step=False)
        self._take = partial(_take_sample, device, settings, work, repeats)

    def take_turn(self) -> float:
        """Returns a latency. Its first sample is left out, since that refills the caches."""
        samples = [_watched(self._take)]
        wanted = _TURN_SAMPLES if samples[0][0] < _LONG_US else 1
        clean: list[float] = []
        while len(clean) < wanted and len(samples) <= 2 * wanted:
            samples.append(_watched(self._take))
            clean = [sample for sample, kept_core in samples[1:] if kept_core]
        return float(np.median(clean)) if clean else min(sample for sample, _ in samples)


def _take_sample(device: Device, settings: TimingSettings, work: Work, times: int) -> float:
    if settings.cache == "cold":
        device.flush_cache()
        times = 1
    return device.time_us(work, times) / times


def _watched(take: Callable[[], T]) -> tuple[T, bool]:
    """Returns what `take` returns, and whether this thread kept its core meanwhile."""
    switches, wall, cpu = _preemptions(), time.perf_counter(), time.thread_time()
    taken = take()
    running = (time.thread_time() - cpu) / (time.perf_counter() - wall)
    return taken, running > _RUNNING_SHARE or _preemptions() == switches  # A kernel may sleep.


def _warm_up(device: Device, work: Work, *, in_step: bool) -> int:
    """Returns how many executions make one sample."""
    deadline = time.perf_counter() + _WARM_UP_S
    fastest = min(device.time_us(work, 1) for _ in range(2))
    if in_step:
        return 1
    while time.perf_counter() < deadline:
        fastest = min(fastest, device.time_us(work, 1))
    return math.ceil(_SAMPLE_US / max(fastest, 1))


def take_rounds(
    take_round: Callable[[], T],
    budget_s: float,
    enough: Callable[[list[T]], bool],
    *,
    fixed: int | None,
    needs_core: bool = True,
) -> tuple[list[T], bool]:
    """Returns the rounds in which this thread kept its core, once they are `enough`.

    If time is up and they are too few, it returns all rounds and True.
    """
    if fixed is not None:
        return [take_round() for _ in range(fixed)], False
    rounds: list[T] = []
    clean: list[T] = []
    deadline = time.perf_counter() + budget_s
    while len(clean) < _MOST_SAMPLES and (
        len(rounds) < _FEWEST_SAMPLES or time.perf_counter() < deadline
    ):
        taken, kept_core = _watched(take_round)
        rounds.append(taken)
        if kept_core or not needs_core:
            clean.append(taken)
            if enough(clean):
                break
    preempted = len(clean) < min(_FEWEST_SAMPLES, len(rounds) / 2)
    return rounds if preempted else clean, preempted


def _preemptions() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw


def _settled(samples: Sequence[float], precision: float) -> bool:
    """Says whether the median's 95% interval, taken from order statistics, is narrow enough."""
    ordered = sorted(samples)
    middle, reach = len(ordered) // 2, math.ceil(0.98 * math.sqrt(len(ordered)))
    return ordered[middle + reach] - ordered[middle - reach] <= 2 * precision * ordered[middle]
