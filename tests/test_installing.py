"""The wheel, away from this checkout. Its dependencies are those of the test environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hatchling.metadata.core import ProjectMetadata

import farm
from farm.errors import Unsupported
from farm.formats.running import open_context
from farm.precision.comparison import numpy_dtype
from farm.settings import Settings
from farm.socs import DEFAULT_SOC
from farm.tensors.dtypes import HIFLOAT8, cast
from tests.support.command import invoke
from tests.support.rows import add_row, run_row
from tests.support.warm import COLD_PYTHON


def test_the_wheel_runs_a_sweep_from_an_empty_folder(tmp_path):
    site, folder = tmp_path / "site", tmp_path / "empty"
    folder.mkdir()
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", site, Path(__file__).parents[1]], check=True)

    def run(*command):
        env = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=folder, env=env, text=True)

    assert str(site) in run(sys.executable, "-c", "import farm; print(farm.__file__)")
    run(site / "bin/farm", "init")
    assert "PASSED" in run(site / "bin/farm", "run", "jobs/demo.yaml", "--workers", "1")
    assert "<html" in run("sh", "-c", f"{site}/bin/farm report -o page.html; cat page.html")


def test_only_hifloat8_needs_en_dtypes(monkeypatch):
    monkeypatch.setitem(sys.modules, "en_dtypes", None)
    assert run_row(add_row(InDType="bf16;bf16")).status == "passed"
    assert numpy_dtype("float8_e5m2").itemsize == 1
    with pytest.raises(Unsupported, match="pip install en-dtypes"):
        cast(torch.ones(2), HIFLOAT8)


def test_an_older_torch_is_named(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.1.0")
    with pytest.raises(farm.FarmError, match=r"needs torch 2\.5 or later, not 2\.1\.0"):
        open_context("cpu", Settings(), DEFAULT_SOC)


def test_init_overwrites_no_edited_example(tmp_path):
    invoke("init", tmp_path)
    (tmp_path / "jobs/demo.yaml").write_text("mine")
    assert invoke("init", tmp_path).exit_code == 2
    assert (tmp_path / "jobs/demo.yaml").read_text() == "mine"


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "farm", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Examples:" in done.stdout
    assert not imported & {"torch", "ray", "numpy", "pyarrow", "duckdb", "pydantic"}


def test_the_shell_completes_commands():
    env = os.environ | {
        "_FARM_COMPLETE": "bash_complete",
        "COMP_WORDS": "farm reg",
        "COMP_CWORD": "1",
    }
    script = Path(COLD_PYTHON).with_name("farm")
    assert subprocess.check_output([script], env=env, text=True).split() == ["plain,regressions"]


def test_the_api_raises_for_bad_input(tmp_path):
    with pytest.raises(farm.FarmError, match="no such file"):
        farm.run(tmp_path / "missing.csv", results=tmp_path)


@pytest.mark.parametrize(
    ("name", "last_good", "first_bad"),
    [("ml-dtypes", "0.5.4", "0.6.0"), ("pyarrow", "25.0.1", "26")],
)
def test_no_dependency_needs_numpy_2_where_numpy_1_exists(name, last_good, first_bad):
    project = ProjectMetadata(str(Path(__file__).parents[1]), None)
    (allowed,) = (
        each.specifier
        for each in project.core.dependencies_complex.values()
        if each.name == name
        and (not each.marker or each.marker.evaluate({"python_version": "3.12"}))
    )
    assert last_good in allowed
    assert first_bad not in allowed
