"""The served dashboard after real sweeps of two SoCs."""

import json
import shlex

import pytest

from farm.store.layout import Store
from tests.support.command import invoke, spawn
from tests.support.monitoring import serving
from tests.support.programs import needs
from tests.support.rows import row, write_rows

pytestmark = needs("chromium", "chromedriver")

KERNEL = """
import os
import torch
import farm

@farm.implementation("ActivationOperation", provider="mine")
def swish(inputs, params):
    output = torch.nn.functional.silu(inputs[0].float()).to(inputs[0].dtype)
    if {broken}:
        output[:, -3:] = 7
    return [output]
"""
JOB = """
cases: activation.csv
plugins: [kernel.py]
provider: mine
rules: false
device: cpu
workers: 1
soc: [Ascend910B, Ascend950]
per_soc:
  Ascend910B: {env: {CHIP: older}}
  Ascend950: {env: {CHIP: newer}}
"""
ROWS = [("16,67", "float16"), ("8,67", "float16"), ("16,67", "bf16")]
SWISH = {"activationType": 4, "scale": 1.0}


def sweep(folder, broken, *flags):
    (folder / "kernel.py").write_text(KERNEL.format(broken=broken))
    return spawn("run", folder / "job.yaml", "--results", folder / "results", *flags)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """As in ATB's `activation.csv`, all rows have one name. They fail on the 910B only."""
    folder = tmp_path_factory.mktemp("a team's farm")
    rows = [row("Activation", SWISH, *each, CaseName="ActivationOp") for each in ROWS]
    write_rows(folder / "activation.csv", rows)
    (folder / "job.yaml").write_text(JOB)
    assert sweep(folder, "os.environ['CHIP'] == 'older'").returncode == 1
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(Store(folder / "results")) as url:
        yield url


@pytest.fixture(scope="module")
def first_run(folder):
    return Store(folder / "results").runs()[0].run_id


@pytest.mark.parametrize("width", [1280, 375])
def test_rows_of_one_name_are_told_apart(page, url, first_run, width):
    page.resize(width)
    page.browser.get(f"{url}/run?track=default&run={first_run}")
    rows = [
        "ActivationOp activation.csv:2 · float16 · 16,67",
        "ActivationOp activation.csv:3 · float16 · 8,67",
        "ActivationOp activation.csv:4 · bfloat16 · 16,67",
    ]
    assert sorted(page.texts("#broken .name")) == rows
    assert page.texts("#broken .name + td") == ["cpu for Ascend910B"] * 3
    assert page.is_whole("#broken :is(.name, .name + td), .rate span")
    page.click("a[href='#cases']")
    lines = zip(page.texts("#rows .name"), page.texts("#rows td:nth-child(4)"), strict=True)
    assert sorted(lines) == [(row, f"cpu for Ascend{n}") for row in rows for n in ("910B", 950)]
    assert page.is_whole("#rows td")


def test_a_failures_link_and_commands_outlast_its_repair_and_other_tracks(
    page, folder, url, first_run
):
    def shown():
        return page.chart("Error map"), page.texts("#view-result section, dl")

    page.allow_charts()
    page.browser.get(url)
    page.click("#broken .name a")
    before, link = shown(), page.browser.current_url
    assert f"track=default&run={first_run}&soc=cpu&target=Ascend910B" in link
    assert page.fact("Evidence")

    assert sweep(folder, False).returncode == 0
    assert sweep(folder, False, "--track", "nightly").returncode == 0
    page.browser.get(link)
    assert shown() == before
    assert page.texts("#newest a")[0].startswith("passed")

    explain, replay = (shlex.split(page.fact(name))[1:] for name in ("Explain", "Replay"))
    stored = json.loads(invoke(*explain, "--format", "json").stdout)
    assert (stored["run_id"], stored["target_soc"]) == (first_run, "Ascend910B")
    assert [stored["reason"]] == page.texts(".notice.failed")
    done = spawn(*replay, "--format", "json")
    [step] = json.loads(done.stdout)
    assert (done.returncode, step["status"]) == (1, "failed")
    assert step["error_ratio"] == stored["error_ratio"]
