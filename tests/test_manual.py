"""The manual's `sh` blocks are run, and the `farm` flags in its `bash` blocks are checked."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from datetime import datetime, timezone
from pathlib import Path

import click
import pytest

from farm.cli import main
from farm.job.model import job_model
from farm.store.layout import Store
from farm.store.runs import new_run_id
from farm.store.writer import RunWriter
from tests.support.command import invoke, spawn
from tests.support.sweeps import attempts

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def after_two_sweeps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    invoke("init", folder)
    assert spawn("run", "jobs/demo.yaml", "--workers", 1, cwd=folder).returncode == 0
    # The last two have the same steady results, so that no exit status depends on noise.
    store = Store(folder / "results")
    first, rows = store.find(), attempts(store.root)
    for _ in range(2):
        now = datetime.now(timezone.utc)
        names = {"run_id": new_run_id(now), "started_at": now}
        writer = RunWriter(store, first.model_copy(update=names))
        for row in rows:
            steady = {"disturbed": False, "latency_spread_us": 0.0} if row["latency_us"] else {}
            writer.add(row | names | steady)
        writer.finish(None)
    return folder


@pytest.fixture
def folder(after_two_sweeps, tmp_path):
    return shutil.copytree(after_two_sweeps, tmp_path / "folder")


@pages_with("sh")
def test_its_commands_run(page, folder):
    """Each must exit with status 0, unless a comment on its line gives another."""
    script = 'farm() { "$INTERPRETER" -m farm "$@"; }\n' + re.sub(
        r"^(farm .*?) +# .*\bexits with status (\d).*",
        r"status=0; \1 || status=$?; [ $status = \2 ]",
        "".join(blocks(page, "sh")),
        flags=re.MULTILINE,
    )
    if "jobs/gelu.yaml" in script:  # Whether it meets its speed gate depends on the processor.
        job = folder / "jobs/gelu.yaml"
        job.write_text(re.sub("min_speedup: .*", "min_speedup: null", job.read_text()))
    env = os.environ | {"INTERPRETER": sys.executable}
    done = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr


def test_the_python_example_runs(folder):
    (example,) = blocks(ROOT / "docs/first-sweep.md", "python")
    done = subprocess.run(
        [sys.executable, "-c", example], cwd=folder, capture_output=True, text=True
    )
    assert "{'case_name': 'SoftmaxBf16', 'status': 'passed'" in done.stdout, done.stderr
    assert "SoftmaxOperation" in done.stdout


@pages_with("bash")
def test_its_other_commands_have_the_flags_that_it_gives_them(page):
    text = "".join(blocks(page, "bash")).replace("\\\n", "")
    for line in re.findall("^farm (.*)", text, re.MULTILINE):
        command, words = main, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert {word.split("=")[0] for word in words if re.match("--?[a-z]", word)} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_reference_names_every_setting_and_command():
    text = (ROOT / "docs/reference.md").read_text()
    assert [
        name for name in (*job_model().model_fields, *main.commands) if f"`{name}" not in text
    ] == []
