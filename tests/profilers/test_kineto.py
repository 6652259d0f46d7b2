import time
from types import SimpleNamespace

import pytest
import torch

from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.outcome import Outcome, Status
from farm.profilers import kineto
from farm.profilers.base import NoProfile
from farm.settings import Settings
from tests.support.rows import row, run_row

PROFILER = {"method": "profiler", "budget_s": 0.05}


def profiled(work):
    context = Context(Cpu(), Settings(timing=PROFILER))
    pending = Outcome(Status.PASSED, timing=context.time(work, None, None))
    return context.kernel_timer.finish([pending])[0]


def test_the_cpu_counts_the_outermost_operators_once():
    x = torch.ones(64, 64)
    timing = profiled(lambda: (x @ x + x) @ x).timing
    kernels = [(each.name, each.core, each.launches) for each in timing.kernels]
    assert kernels == [("aten::matmul", "CPU", 2), ("aten::add", "CPU", 1)]
    assert 0 < timing.kernel_us == timing.latency_us


def test_time_outside_the_operators_is_left_out_and_noted():
    x = torch.ones(4)
    outcome = profiled(lambda: (time.sleep(0.02), x + x))
    assert outcome.timing.kernel_us < 20_000
    assert "the profiler sees only" in outcome.details["notes"][0]


def test_no_operator_is_no_time_of_zero():
    outcome = profiled(lambda: None)
    assert (outcome.status, outcome.timing) == ("passed", None)
    assert "launch no kernel" in outcome.details["notes"][0]


def test_a_row_and_its_baseline_are_both_profiled():
    cells = row("Softmax", {"axes": [-1]}, "16,64", TestType="Performance")
    timing = run_row(cells, baseline="torch", timing=PROFILER | {"method": "pipes"}).timing
    assert (timing.timing_method, timing.pipes) == ("profiler/warm", {})
    assert timing.speedup == timing.baseline_latency_us / timing.kernel_us


def event(name, start, device="CUDA", annotation=False):
    return SimpleNamespace(
        name=lambda: name,
        start_ns=lambda: start,
        duration_ns=lambda: 2000,
        device_type=lambda: getattr(torch.autograd.DeviceType, device),
        is_user_annotation=lambda: annotation,
    )


def cuda_step(monkeypatch, events):
    results = SimpleNamespace(events=lambda: events)
    monkeypatch.setattr(kineto, "started", lambda **_: SimpleNamespace(kineto_results=results))
    monkeypatch.setattr(torch.cuda, "_sleep", lambda cycles: None)
    session = kineto.CudaSession(lambda: None)
    step = session.record(lambda: None)
    return session.read()[step]


def test_on_a_gpu_only_the_devices_own_events_count(monkeypatch):
    marker = "at::cuda::(anonymous namespace)::spin_kernel(long)"
    events = [event("flush", 0), event(marker, 1), event(marker, 9), event("gemm", 4)]
    events += [event("aten::mm", 2, "CPU"), event("mine", 3, annotation=True), event("Memset", 5)]
    launches = [launch[:3] for launch in cuda_step(monkeypatch, events)]
    assert launches == [("gemm", "SM", 2), ("Memset", "COPY", 2)]


def test_a_gpu_without_cupti_gives_no_time(monkeypatch):
    with pytest.raises(NoProfile, match="0 marker kernels, and 2 were launched"):
        cuda_step(monkeypatch, [event("aten::mm", 2, "CPU")])
