import json

import pytest

from farm.doctor.software import conflicts
from tests.support import aclnn
from tests.support.ascend import environment
from tests.support.command import invoke, spawn


def examined(folder, *args, cann=None, **double):
    env = environment(**double) | {"SOME_TOKEN": "a secret"}
    env |= {"ASCEND_HOME_PATH": str(cann)} if cann else {}
    done = spawn("doctor", "--format", "json", *args, env=env, cwd=folder)
    text = (folder / "farm-doctor.json").read_text()
    assert "a secret" not in text
    assert json.loads(text)["checks"] == json.loads(done.stdout)
    return done.returncode, {check["check"]: check for check in json.loads(done.stdout)}


def test_a_sound_card_passes_every_check(tmp_path):
    status, checks = examined(tmp_path, "--card", 1, cann=aclnn.install(tmp_path), sick=0)
    assert {name for name, check in checks.items() if check["verdict"] != "ok"} == set()
    assert (status, list(checks)[-1]) == (0, "exhaustion")


def test_it_goes_on_after_a_crash(tmp_path):
    status, checks = examined(
        tmp_path, cann=aclnn.install(tmp_path), atb="S:abort", aclnn_fault="ignores alpha"
    )
    assert checks["aclnn"]["verdict"] == "failed"
    assert (status, checks["atb-stages"]["found"]) == (1, "the process was killed by SIGABRT")
    assert "in setup" in checks["atb-stages"]["log"]
    assert (checks["atb-nz"]["verdict"], checks["exhaustion"]["verdict"]) == ("skipped", "ok")


def test_without_a_card_it_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("farm.devices.tools._DRIVER_FOLDERS", ())
    monkeypatch.setattr("farm.devices.npu._installed", lambda: False)
    done = invoke("doctor", "-o", tmp_path / "report.json")
    assert done.exit_code == 1
    assert "npu-smi is not on the PATH" in (tmp_path / "report.json").read_text()


def test_a_report_that_cannot_be_written_is_refused_at_once(tmp_path):
    assert invoke("doctor", "-o", tmp_path / "missing" / "report.json").exit_code == 2


@pytest.mark.parametrize(
    ("changes", "conflict"),
    [
        ({}, None),
        ({"CANN": "9.9.0"}, None),
        ({"torch": "2.14.0", "torch-npu": "2.14.0"}, None),
        ({"torch": "2.6.0"}, "torch-npu 2.5.1.post1 needs torch 2.5.1, not 2.6.0"),
        ({"torch": "2.5.1+cu124"}, "is a CUDA build"),
        ({"CANN": "8.5.0"}, "CANN 8.5.0 goes with torch-npu 2.6.0.post5 or"),
        ({"numpy": "2.1.0"}, "needs a NumPy below 2"),
        ({"torch": "2.1.0", "torch-npu": "2.1.0.post13"}, "older than the farm supports"),
    ],
)
def test_software_that_does_not_belong_together_is_named(changes, conflict):
    sound = {"torch": "2.5.1+cpu", "torch-npu": "2.5.1.post1", "numpy": "1.26.4", "CANN": "8.2.RC1"}
    versions = sound | changes
    found = list(conflicts(versions, built_for_cuda="+cu" in versions["torch"]))
    assert [conflict in text for text in found] == [True] if conflict else not found
