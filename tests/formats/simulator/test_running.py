import re
import shutil
from pathlib import Path

import psutil
import pytest
from pydantic import ValidationError

from farm.cases.model import Source
from farm.errors import FarmError
from farm.formats.simulator.job import SimulatorJob
from tests.support.follow_ups import run_entry

PROJECT = Path(__file__).parent / "pto_project"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    common = {"checkout": PROJECT, "cache": tmp_path_factory.mktemp("builds"), "mode": "cpu"}
    return lambda **fields: SimulatorJob(**common | {"tests": "tadd"} | fields)


@pytest.fixture(scope="module")
def on_cpu(job):
    return run_entry(job(timeout=2))


@pytest.fixture(scope="module")
def cann_home(tmp_path_factory):
    return tmp_path_factory.mktemp("cann")


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("tadd build", "passed", ""),
        ("TADDTest.passes", "passed", ""),
        ("TADDTest.fails", "failed", "wrong result: main.cpp:"),
        ("TADDTest.crashes", "crashed", "SIGSEGV"),
        ("TADDTest.hangs", "timeout", "after 2 s"),
        ("Odd.claims_to_pass", "crashed", "status 0 before it gave a result"),
        ("Odd.aborts_at_exit", "crashed", "after the case had ended"),
        ("Odd.skips", "skipped", "skipped itself"),
        ("Odd.DISABLED_never", "skipped", "disabled"),
    ],
)
def test_each_googletest_case_gets_its_own_verdict(on_cpu, name, status, reason):
    assert on_cpu[name].status == status
    assert reason in (on_cpu[name].reason or "")
    assert on_cpu[name].cycles is None


def test_a_timeout_reaches_a_child_that_left_the_session(on_cpu):
    pids = re.findall(r"waiting in process (\d+)", on_cpu["TADDTest.hangs"].log)
    assert len(pids) == 2
    for pid in map(int, pids):
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_the_checkout_is_left_alone_and_its_build_is_reused(on_cpu, job, monkeypatch):
    monkeypatch.setenv("GTEST_TOTAL_SHARDS", "50")
    monkeypatch.setenv("GTEST_SHARD_INDEX", "49")
    again = run_entry(job(filter="*.passes"))
    assert not list(PROJECT.rglob("build"))
    assert [each["tadd build"].details["reused"] for each in (on_cpu, again)] == [False, True]
    assert again["TADDTest.passes"].status == "passed"


@pytest.mark.parametrize("pattern", ["TADDTest.pases", "*DISABLED*"])
def test_a_filter_that_matches_nothing_is_an_error_and_the_others_still_run(job, pattern):
    outcomes = run_entry(job(filter=[pattern, "*.passes"]))
    assert outcomes["tadd build"].status == "error"
    assert repr(pattern) in outcomes["tadd build"].reason
    assert outcomes["TADDTest.passes"].status == "passed"


def test_a_build_failure_gives_the_compilers_complaint(job):
    (outcome,) = run_entry(job(tests="tbroken")).values()
    assert outcome.status == "failed"
    assert re.match(r"the build made no program: main.cpp:1:.*undeclared_tile", outcome.reason)


def test_sim_mode_stores_cycles_and_logs(job, cann_home, monkeypatch):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann_home))
    simulated = job(mode="sim", soc="Ascend950", filter="*.passes:*.fails")
    outcomes = run_entry(simulated)
    passed, failed = outcomes["TADDTest.passes"], outcomes["TADDTest.fails"]
    assert (passed.cycles, passed.timing, failed.cycles) == (2 * 63 + 7, None, None)
    for outcome in (passed, failed):
        assert outcome.artifacts["core0.veccore0.instr_log.dump"].count(b"\n") == 64

    sparing = run_entry(simulated.model_copy(update={"keep_logs_mb": 0}))["TADDTest.passes"]
    assert (sparing.cycles, list(sparing.artifacts)) == (passed.cycles, ["gtest.log"])
    assert len(sparing.details["logs_left_out"]) == 2


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"mode": "sim", "soc": "a5"}, "no CANN: ASCEND_HOME_PATH is not set. Fix: source"),
        ({"compiler": "g++-99"}, "no C++ compiler: g++-99 is not on"),
    ],
)
def test_what_is_missing_is_named_before_any_build(job, monkeypatch, tmp_path, fields, reason):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    (outcome,) = run_entry(job(cache=tmp_path, **fields)).values()
    assert (outcome.status, outcome.reason[: len(reason)]) == ("error", reason)
    assert not list(tmp_path.glob("*/checkout"))


def test_only_the_tests_of_npu_mode_take_a_card(job):
    for mode, takes_card in (("cpu", False), ("sim", False), ("npu", True)):
        (build,) = job(mode=mode, soc="a5").cases(Source("job.yaml", "job"), Path())
        assert (build.on_host, build.of_gtest("A.b").on_host) == (True, not takes_card)


def test_an_edit_keeps_the_case_id_and_changes_the_build(job, tmp_path):
    copy = shutil.copytree(PROJECT, tmp_path / "copy")
    (before,) = job(checkout=copy).cases(Source("job.yaml", "job"), Path())
    (copy / "tests/cpu/st/testcase/tadd/tadd_kernel.cpp").write_text("// edited")
    (after,) = job(checkout=copy).cases(Source("job.yaml", "job"), Path())
    assert before.case_id == after.case_id
    assert before.files[0].digest != after.files[0].digest


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mode": "sim"}, "needs a soc"),
        ({"mode": "sim", "soc": "a55"}, "unknown SoC"),
        ({"mode": "sim", "soc": "a6"}, "does not know a6"),
        ({"tests": "tad"}, "unknown test 'tad'"),
        ({"tests": "../tadd"}, "not the name of a folder"),
        ({"checkout": "nowhere"}, "not a folder"),
        ({"checkout": PROJECT / "tests"}, "is it pto-isa"),
    ],
)
def test_a_job_that_cannot_work_is_refused(job, fields, message):
    with pytest.raises((FarmError, ValidationError), match=message):
        job(**fields).cases(Source("job.yaml", "job"), Path())
