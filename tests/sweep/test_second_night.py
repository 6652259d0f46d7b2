"""A night on which the driver is killed as it starts, and every row passes with a larger error.

The edited kernel shares its file with the reference.
"""

import json
from xml.etree import ElementTree

from tests.support.command import invoke, spawn
from tests.support.rows import add_row, write_rows
from tests.support.stores import records
from tests.support.sweeps import start, wait_until

PLUGIN = """
import farm


@farm.reference("ElewiseOperation")
def expected(inputs, params):
    return [inputs[0].float() + inputs[1].float()]


@farm.implementation("ElewiseOperation", provider="drifting")
def add(inputs, params):
    return [(inputs[0] + inputs[1]) * (GAIN if "drifts" in params else 1)]
"""


def test_the_night_before_never_stands_in_and_a_regression_fails_every_output(store, tmp_path):
    (tmp_path / "kernel.py").write_text(PLUGIN.replace("GAIN", "1"))
    rows = [add_row("steady", "16,64"), add_row("drifts", "16,64", {"drifts": True})]
    job = [write_rows(tmp_path / "rows.csv", rows), "--plugin", tmp_path / "kernel.py"]
    where = ["--provider", "drifting", "--workers", 1, "--results", store.root]
    assert spawn("run", *job, *where).returncode == 0

    (tmp_path / "kernel.py").write_text(PLUGIN.replace("GAIN", "1.0005"))
    driver = start("run", *job, *where)
    wait_until(lambda: len(store.runs()) == 2)
    driver.kill()
    driver.communicate()
    assert records(store, "report", status=3)["counts"]["passed"] == 0

    outputs = ["-o", tmp_path / "junit.xml", "-o", tmp_path / "summary.md"]
    done = spawn("run", "--resume", "latest", *where, *outputs)
    assert (done.returncode, done.stdout.split()[-1]) == (1, "FAILED"), done.stdout
    assert "2 passed" in done.stdout
    assert "The sweep opened 1 regression" in done.stdout
    [opened] = records(store, "report", status=1)["regressions"]
    assert (opened["kind"], opened["case_name"]) == ("precision", "drifts")
    assert len(records(store, "regressions", status=1)) == 1
    failing = ElementTree.parse(tmp_path / "junit.xml").findall(".//failure/..")
    assert [test.get("name") for test in failing] == ["drifts"]
    assert "❌" in (tmp_path / "summary.md").read_text()
    verdicts = [each for each in records(store, "metrics") if "verdict" in each["labels"]]
    assert [each["labels"]["verdict"] for each in verdicts if each["value"]] == ["failed"]

    again = invoke("run", "--resume", "latest", *where, "--format", "json")
    assert (again.exit_code, json.loads(again.stdout)["regressions"]) == (1, [opened])
    assert "complete already" in again.stderr


def test_a_job_that_is_refused_leaves_no_run(store, tmp_path):
    assert invoke("run", tmp_path / "absent.csv", "--results", store.root).exit_code == 2
    assert not store.root.exists()
