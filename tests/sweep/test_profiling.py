"""Sweeps that time by the profiler and set each case against its limit."""

import json

import pytest

from farm.store.layout import Store
from tests.support import ascend
from tests.support.command import invoke, spawn
from tests.support.rows import add_row, row, write_rows
from tests.support.stores import records
from tests.support.sweeps import FAULTY, attempts, by_name, faulty_row, results

PERF = {"TestType": "Performance"}
JOB = """
cases: [rows.csv]
workers: 1
timing: {budget_s: 0.01}
peaks:
  910B: {memory_gb_s: 1, launch_us: 0.001, tflops: {float16: 300}}
  Ascend910B3: {memory_gb_s: 500}
"""


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiled")
    rows = [faulty_row(f"add{n}", f"{n}00,1000", PERF) for n in (1, 2)]
    rows += [
        faulty_row("wrong", cells=PERF, fault="wrong"),
        faulty_row("crash", cells=PERF, fault="abort"),
    ]
    rows += [faulty_row(f"add{n}", f"{n}00,1000", PERF) for n in (3, 4)]
    write_rows(folder / "rows.csv", rows)
    (folder / "job.yaml").write_text(JOB)
    env = ascend.environment(count=1, sessions=folder / "sessions")
    arguments = [*FAULTY, "--timing", "profiler", "--results", folder]
    assert spawn("run", folder / "job.yaml", *arguments, env=env).returncode == 1
    return folder


def test_each_case_of_a_shared_session_gets_its_own_kernels(card):
    stored = by_name(results(card))
    times = [stored[f"add{n}"]["kernel_us"] for n in (1, 2, 3, 4)]
    assert times == pytest.approx([1.5 + 0.6 * n for n in (1, 2, 3, 4)])
    assert [kernel["core"] for kernel in stored["add1"]["kernels"]] == ["AI_VECTOR_CORE"]


def test_a_crash_blames_one_case_and_those_before_it_are_timed_again(card):
    stored = by_name(results(card))
    assert (stored["wrong"]["status"], stored["crash"]["status"]) == ("failed", "crashed")
    assert [stored[f"add{n}"]["purpose"] for n in (1, 2, 3, 4)] == ["rerun"] * 2 + ["first"] * 2
    assert not any(each["flaky"] for each in stored.values())
    assert all(each["latency_us"] == each["kernel_us"] for each in attempts(card))


def test_a_shard_has_one_session(card):
    assert (card / "sessions").read_text() == "sss"  # The first, the rest of it, and the reruns.


def test_the_jobs_peaks_win_and_are_not_stored(card):
    add = by_name(results(card))["add1"]
    assert add["roofline_share"] == pytest.approx(1.2 / 2.1)
    assert (
        json.loads((card / "peaks.json").read_text())["Ascend910B3"]["peaks"]["memory_gb_s"] != 500
    )


def test_on_the_cpu_the_farm_measures_the_peaks_and_finds_each_bound(tmp_path):
    rows = [add_row("tiny", "1,2", **PERF), add_row("large", "1024,1024", **PERF)]
    rows += [row("Linear", {"hasBias": False}, "256,256;256,256", **PERF)]
    write_rows(tmp_path / "rows.csv", rows)
    (tmp_path / "job.yaml").write_text("cases: [rows.csv]\ntiming: {budget_s: 0.01}")
    assert spawn("run", tmp_path / "job.yaml", "--results", tmp_path).returncode == 0
    bounds = {each["case_name"]: each["bound"] for each in records(Store(tmp_path), "roofline")}
    assert bounds == {"tiny": "launch", "large": "memory", "Linear": "compute"}
    assert "GB/s" in invoke("roofline", "--results", tmp_path).stdout
