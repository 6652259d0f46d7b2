import os
import shutil
import subprocess
from pathlib import Path

import pytest

from farm import starter
from farm.cases.model import Source
from farm.devices.cpu import Cpu
from farm.errors import FarmError
from farm.execution.building.failures import complaint
from farm.execution.context import Context
from farm.formats.custom.job import BuildStage, CustomOperatorJob, Step
from farm.formats.running import run_case
from tests.support import ascend
from tests.support.follow_ups import run_entry
from tests.support.programs import needs

ASCENDC = Path(__file__).parent / "ascendc_operator"


@pytest.fixture
def gelu(tmp_path):
    return shutil.copytree(starter.folder("jobs") / "gelu", tmp_path / "gelu")


@pytest.fixture
def cann(monkeypatch):
    home = ascend.DOUBLES / "cann"
    for name, value in ascend.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(home))
    monkeypatch.syspath_prepend(ascend.DOUBLES)


@pytest.fixture
def stage(tmp_path):
    def run(name, folder, **fields):
        job = CustomOperatorJob(folder=folder, cache=tmp_path / "builds", **fields)
        (first,) = job.cases(Source("job.yaml", "job"), Path())
        return run_case(first.then(Step(stage=BuildStage(name))), Context(Cpu()))

    return run


def test_a_project_is_reused_until_its_sources_or_flags_change(stage, gelu):
    assert not stage("generate", gelu).details["reused"]
    (gelu / "gelu.cpp").touch()
    again = stage("generate", gelu)
    assert again.details["reused"]
    Path(again.details["folder"], "build.sh").unlink()
    assert not stage("generate", gelu).details["reused"]
    assert not stage("generate", gelu, flags=["-O1"]).details["reused"]
    (gelu / "gelu.cpp").write_text("// edited")
    assert not stage("generate", gelu).details["reused"]


def test_the_chip_and_cann_are_part_of_the_key(stage, cann, monkeypatch, tmp_path):
    folders = {stage("generate", ASCENDC, chip=c).details["folder"] for c in (None, "Ascend910B3")}
    assert len(folders) == 1
    folders.add(stage("generate", ASCENDC, chip="Ascend910B1").details["folder"])
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    folders.add(stage("generate", ASCENDC).details["folder"])
    assert len(folders) == 3


def test_the_stages_after_a_failure_are_skipped(gelu, tmp_path):
    (gelu / "gelu.cpp").write_text("int broken = ;")
    outcomes = run_entry(CustomOperatorJob(folder=gelu, cache=tmp_path / "builds"))
    assert [each.status for each in outcomes.values()] == ["passed", "passed", "failed", "skipped"]
    assert "gelu.cpp:1:14: error" in outcomes["gelu build"].reason
    assert outcomes["gelu evaluate"].reason == "the build stage did not pass"


def test_msopgen_gets_a_950_without_its_suffix(stage, cann):
    assert stage("generate", ASCENDC, chip="Ascend950PR_9599").status == "passed"


@needs("g++")
def test_a_link_failure_is_explained_by_its_undefined_reference(tmp_path):
    (tmp_path / "main.cpp").write_text("int missing(); int main() { return missing(); }")
    link = subprocess.run(["g++", "main.cpp"], cwd=tmp_path, capture_output=True, text=True)
    assert "undefined reference to `missing()'" in complaint(f"$ g++ main.cpp\n{link.stderr}")


def test_a_broken_reference_is_not_the_operators_fault(stage, gelu):
    (gelu / "gelu_reference.py").write_text("def get_inputs(): return []")
    outcome = stage("evaluate", gelu)
    assert outcome.status == "error"
    assert outcome.reason == "the reference failed: gelu_reference.py defines no Model"


def test_a_missing_compiler_is_named(stage, gelu):
    outcome = stage("environment", gelu, compiler="g++-99")
    assert outcome.status == "error"
    assert outcome.reason == "no C++ compiler: g++-99 is not on this node's PATH"


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("ASCEND_HOME_PATH", "", "ASCEND_HOME_PATH is not set. Fix: source CANN's set_env.sh"),
        ("DOUBLE_NPU_COUNT", "0", "to build without a card, name the `chip`"),
        ("DOUBLE_NPU_CHIP", "Ascend910_9391", "does not tell an A3's model"),
    ],
)
def test_what_ascendc_lacks_is_named(stage, cann, monkeypatch, variable, value, reason):
    monkeypatch.setenv(variable, value)
    outcome = stage("environment", ASCENDC)
    assert outcome.status == "error"
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no_project", "msopgen made no project: 2026"),
        ("no_binary", "made no compiled kernel: it exited with status 0. Fix: no kernel was"),
        ("no_install", "the installer made no libcust_opapi.so"),
    ],
)
def test_a_tool_is_judged_by_what_it_made(stage, cann, monkeypatch, fault, reason):
    monkeypatch.setenv("DOUBLE_CANN_FAULT", fault)
    outcome = stage("build", ASCENDC)
    assert outcome.status == "failed"
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("gone", "message"),
    [("gelu_custom.py", "has no gelu_custom.py"), ("gelu_reference.py", "no <op>_reference.py")],
)
def test_an_incomplete_folder_is_refused(stage, gelu, gone, message):
    (gelu / gone).unlink()
    with pytest.raises(FarmError, match=message):
        stage("environment", gelu)
