"""Timing a case by the profiler, which sees its kernels and not the gaps between them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median, median_high

from farm.devices.base import Device
from farm.errors import describe
from farm.execution import timing
from farm.outcome import LaunchedKernel, Outcome, PendingTiming, Status, Timing
from farm.profilers.base import Launch, NoProfile, Session
from farm.settings import TimingSettings

Steps = Sequence[Sequence[Launch]]

_MOST_STEPS = 20
_CLOCK_SHARE = 0.1
"""The share of the budget for timing by the clock, which warms the device up."""
_UNSEEN_US = 200


class KernelTimer:
    """`record` gives a pending timing, and `finish` turns that into the kernel time."""

    def __init__(self) -> None:
        self.is_shared = False
        """The session stays open for further cases, until `finish` is called."""
        self._session: Session | None = None
        self._is_recording = False
        self._problem: str | None = None
        self._on_cpu = False

    def record(
        self,
        device: Device,
        settings: TimingSettings,
        scratch: Path,
        work: timing.Work,
        baseline: tuple[str, timing.Work] | None,
        *,
        fixed_samples: int | None,
    ) -> Timing:
        brief = settings.model_copy(update={"budget_s": settings.budget_s * _CLOCK_SHARE})
        clocked = timing.measure(device, brief, work, baseline, fixed_samples=fixed_samples)
        self._on_cpu = device.kind == "cpu"
        pipes = settings.method == "pipes" and device.kind == "npu"
        self._start(device, scratch, pipes=pipes)

        def take_step(each: timing.Work) -> int:
            if settings.cache == "cold":
                device.flush_cache()
            if self._session:
                return self._session.record(each)
            each()  # The other ranks of a collective still make this call.
            return 0

        works = [work, baseline[1]] if baseline else [work]
        try:
            rounds, preempted = timing.take_rounds(
                lambda: list(map(take_step, works)),
                settings.budget_s,
                lambda rounds: len(rounds) == _MOST_STEPS,
                fixed=fixed_samples,
                needs_core=self._on_cpu,
            )
        finally:
            if not self.is_shared:
                self._stop()
        steps = list(zip(*rounds, strict=True))
        return PendingTiming(
            latency_us=clocked.latency_us,
            timing_method=f"profiler{'+pipes' * pipes}/{settings.cache}",
            baseline=clocked.baseline,
            peak_memory_bytes=clocked.peak_memory_bytes,
            fixed_work_us=clocked.fixed_work_us,
            disturbed=preempted or device.used_by_others(),
            steps=steps[0],
            baseline_steps=steps[1] if baseline else (),
        )

    def finish(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Ends the session, and completes the outcomes of the cases that it recorded."""
        self._stop()
        steps: Steps = ()
        try:
            if self._session and any(isinstance(each.timing, PendingTiming) for each in outcomes):
                steps = self._session.read()
        except NoProfile as error:
            self._problem = self._problem or str(error)
        finished = [self._completed(outcome, steps) for outcome in outcomes]
        self._session, self._problem, self.is_shared = None, None, False
        return finished

    def _start(self, device: Device, scratch: Path, *, pipes: bool) -> None:
        if not (self._session or self._problem):
            try:
                self._session = device.start_profiler(scratch, pipes=pipes)
                self._is_recording = True
            except Exception as error:
                if device.classify(error):
                    raise
                self._problem = f"it did not start: {describe(error)}"

    def _stop(self) -> None:
        if self._session and self._is_recording:
            self._is_recording = False
            self._session.stop()

    def _completed(self, outcome: Outcome, steps: Steps) -> Outcome:
        if not isinstance(pending := outcome.timing, PendingTiming):
            return outcome
        try:
            if self._problem:
                raise NoProfile(self._problem)
            measured = _kernel_timing(pending, steps)
        except NoProfile as error:
            reason = f"the profiler gave no kernel time: {error}"
            return replace(outcome, status=Status.ERROR, reason=reason, judged_by=None, timing=None)
        note = None
        if not measured:
            note = "the profiler saw it launch no kernel, so it has no kernel time"
        elif self._on_cpu and pending.latency_us > 2 * measured.latency_us + _UNSEEN_US:
            note = (
                f"a call takes {pending.latency_us:,.0f} us, and the profiler sees only "
                f"the {measured.latency_us:,.0f} us in torch's operators"
            )
        notes = {"notes": [*outcome.details.get("notes", ()), note]} if note else {}
        return replace(outcome, timing=measured, details=outcome.details | notes)


def _kernel_timing(pending: PendingTiming, recorded: Steps) -> Timing | None:
    """Returns None if the case launched nothing, as a view does."""
    steps = [recorded[step] for step in pending.steps]
    if not (samples := _samples(steps)):
        return None
    of_baseline = _samples([recorded[step] for step in pending.baseline_steps])
    baseline = (pending.baseline, of_baseline) if pending.baseline and of_baseline else None
    measured = timing.summary(pending.timing_method, samples, baseline)
    return replace(
        measured,
        peak_memory_bytes=pending.peak_memory_bytes,
        fixed_work_us=pending.fixed_work_us,
        disturbed=pending.disturbed,
        kernel_us=measured.latency_us,
        kernels=_kernels(steps),
        pipes=_pipes([launch for step in steps for launch in step]),
    )


def _samples(steps: Steps) -> tuple[float, ...]:
    """A part of a trace must never pass for a short time."""
    if not any(steps):
        return ()
    if not all(steps):
        raise NoProfile(
            f"it saw kernels in only {sum(map(bool, steps))} of {len(steps)} executions"
        )
    totals = tuple(sum(launch.us for launch in step) for step in steps)
    for step, total in zip(steps, totals, strict=True):
        if not total > 0:
            name = next(launch.name for launch in step if not launch.us > 0)
            raise NoProfile(f"it has no duration for {name}")
    return totals


def _kernels(steps: Steps) -> tuple[LaunchedKernel, ...]:
    """Returns those that most executions launched, in the order of their first launches."""
    times: dict[tuple[str, str], list[list[float]]] = defaultdict(lambda: [[] for _ in steps])
    for number, step in enumerate(steps):
        for launch in step:
            times[launch.name, launch.core][number].append(launch.us)
    kernels = (
        LaunchedKernel(*key, median_high(map(len, by_step)), median(map(sum, by_step)))
        for key, by_step in times.items()
    )
    return tuple(kernel for kernel in kernels if kernel.launches)


def _pipes(launches: Sequence[Launch]) -> dict[str, float]:
    total = sum(launch.us for launch in launches)
    shares: dict[str, float] = defaultdict(float)
    for launch in launches:
        for pipe, share in launch.pipes.items():
            shares[pipe] += share * launch.us / total
    return dict(shares)
