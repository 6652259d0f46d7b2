"""Simulator tests and custom operators through the scheduler, the store and what reads it."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from farm import starter
from tests.support import ascend
from tests.support.command import invoke, spawn
from tests.support.sweeps import by_name, results

pytestmark = pytest.mark.timeout(900)

HERE = Path(__file__).parent
STAGES = ("environment", "generate", "build", "evaluate")


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """On the second, the simulated kernel has grown and GELU's has lost its last element."""
    folder = shutil.copytree(starter.folder("jobs"), tmp_path_factory.mktemp("nights") / "jobs")
    (gelu,) = yaml.safe_load((folder / "gelu.yaml").read_text())["custom_operators"]
    gelu["gate"]["min_speedup"] = None
    scale = {"folder": str(HERE / "ascendc_operator"), "gate": "B"}
    simulated = {"mode": "sim", "soc": "a5", "tests": "tadd", "filter": "TADDTest.*", "timeout": 3}
    simulated["checkout"] = str(HERE.parent / "simulator/pto_project")
    cann = ascend.DOUBLES / "cann"
    env = ascend.environment(count=1) | {"ASCEND_HOME_PATH": str(cann)}
    env["PATH"] = f"{cann / 'bin'}{os.pathsep}{env['PATH']}"

    def night(device, operators, tests, extra):
        job = {
            "device": device,
            "timing": {"budget_s": 0.1},
            "env": {"EXTRA_INSTRUCTIONS": extra},
            "custom_operators": [each | {"cache": "builds"} for each in operators],
            "simulator": tests | {"cache": "builds"},
        }
        (folder / "job.yaml").write_text(yaml.safe_dump(job))
        done = spawn("run", "job.yaml", env=env, cwd=folder)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stdout, by_name(results(folder / "results"))

    first = night("npu", [gelu, scale], simulated, 0)
    kernel = folder / "gelu/gelu.cpp"
    kernel.write_text(kernel.read_text().replace("i < count;", "i < count - 1;"))
    second = night("cpu", [gelu], simulated | {"filter": "*.passes"}, 10)
    return folder / "results", first, second


def test_gelu_prints_its_stages_match_rate_and_speedup(nights):
    _, (printed, found), _ = nights
    for stage in STAGES:
        assert f"gelu {stage}" in printed
        assert found[f"gelu {stage}"]["status"] == "passed"
    assert "match rate 100.0000%" in printed
    speedup, disturbed = (found["gelu evaluate"][name] for name in ("speedup", "disturbed"))
    assert speedup is None if disturbed else f"speedup {speedup:.2f}x" in printed
    assert found["gelu evaluate"]["elements"] == 1024 * 4096


def test_an_edited_kernel_is_built_again_and_its_unwritten_tail_fails(nights):
    *_, (_, found) = nights
    assert not json.loads(found["gelu build"]["details"])["reused"]
    assert (found["gelu evaluate"]["status"], found["gelu evaluate"]["bad_elements"]) == (
        "failed",
        1,
    )


def test_of_ascendcs_stages_only_the_evaluation_takes_a_card(nights):
    _, (_, found), _ = nights
    stages = [found[f"scale {stage}"] for stage in STAGES]
    assert [stage["status"] for stage in stages] == ["passed"] * 4, stages[-1]["log"]
    assert [stage["device"] for stage in stages] == ["cpu", "cpu", "cpu", "npu"]


def test_a_pass_a_failure_a_crash_and_a_hang_are_told_apart(nights):
    _, (_, found), _ = nights
    cases = [found[f"TADDTest.{name}"] for name in ("passes", "fails", "crashes", "hangs")]
    assert [case["status"] for case in cases] == ["passed", "failed", "crashed", "timeout"]
    assert (cases[0]["cycles"], cases[0]["latency_us"], cases[0]["device"]) == (133, None, "cpu")


def test_one_run_is_enough_to_report_a_change(nights):
    found = json.loads(invoke("regressions", "--results", nights[0], "--format", "json").stdout)
    changes = {each["case_name"]: (each["before"], each["after"]) for each in found}
    assert changes["TADDTest.passes"] == (133, 153)
    assert "gelu evaluate" in changes


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["report"], ["gelu evaluate", "TADDTest.passes"]),
        (["trend"], ["custom-cpp", "pto-sim"]),
        (["metrics"], ['op="gelu"', 'op="tadd"']),
    ],
)
def test_both_kinds_appear(nights, command, words):
    printed = invoke(*command, "--results", nights[0]).stdout
    assert [word for word in words if word not in printed] == []
