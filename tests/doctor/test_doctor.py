import json

from tests.support.ascend import environment
from tests.support.command import invoke, spawn


def examined(folder, *args, **double):
    env = environment(**double) | {"SOME_TOKEN": "a secret"}
    done = spawn("doctor", "--format", "json", *args, env=env, cwd=folder)
    text = (folder / "farm-doctor.json").read_text()
    assert "a secret" not in text
    assert json.loads(text)["checks"] == json.loads(done.stdout)
    return done.returncode, {check["check"]: check for check in json.loads(done.stdout)}


def test_a_sound_card_passes_every_check(tmp_path):
    status, checks = examined(tmp_path, "--card", 1, sick=0)
    assert {name for name, check in checks.items() if check["verdict"] != "ok"} == set()
    assert (status, list(checks)[-1]) == (0, "exhaustion")


def test_it_goes_on_after_a_crash(tmp_path):
    status, checks = examined(tmp_path, atb="S:abort")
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
