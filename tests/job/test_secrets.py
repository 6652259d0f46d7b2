"""A job's `env` reaches its kernels, and neither the store nor any output."""

import json
import shutil

import pytest

from farm import secret_values
from farm.job.reading import assemble
from farm.store.layout import Store
from farm.store.runs import State
from tests.support.command import invoke, spawn
from tests.support.rows import add_row, write_rows
from tests.support.stores import files_with

WRITTEN, PER_SOC, OF_THE_NODE = "written-s3cret-1", 'per-soc "s3cret" 2', "node-s3cret-3"
JOB = f"""
cases: cases.csv
plugins: kernel.py
workers: 1
single_log: true
env: {{TOKEN: {WRITTEN}, HEADER: "Bearer ${{NODE_KEY}}", FLAG: "1"}}
per_soc: {{910B: {{env: {{SOC_KEY: '{PER_SOC}'}}}}}}
notify: json://127.0.0.1/${{FARM_UNSET}}/url-s3cret-4
"""
KERNEL = """
import os
import farm

@farm.implementation("ElewiseOperation", provider="mine")
def add(inputs, params):
    seen = [os.environ[name] for name in ("TOKEN", "SOC_KEY", "HEADER", "NODE_KEY")]
    print(*seen, flush=True)
    if params.get("fault") == "raise":
        raise RuntimeError(f"cannot log in with {seen[0]}")
    if params.get("fault") == "crash":
        os.abort()
    return [inputs[0] + inputs[1] + ([len(each) for each in seen] != [16, 18, 20, 13])]
"""
NODE = {"NODE_KEY": OF_THE_NODE}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    (folder / "job.yaml").write_text(JOB)
    (folder / "kernel.py").write_text(KERNEL)
    faults = [add_row(name, "4,64", {"fault": name}) for name in ("raise", "crash")]
    write_rows(folder / "cases.csv", [add_row("sound"), *faults])
    pages = [flag for suffix in ("html", "md", "xml", "json") for flag in ("-o", f"out/a.{suffix}")]
    (folder / "out").mkdir()
    done = spawn("-v", "run", "job.yaml", *pages, cwd=folder, env=NODE)
    (folder / "out/printed").write_text(done.stdout + done.stderr)
    assert done.returncode == 1, done.stderr
    return folder


def test_no_value_is_stored_or_shown_even_if_a_kernel_prints_it(swept):
    assert files_with("s3cret", swept / "results") == files_with("s3cret", swept / "out") == []
    assert "FARM_UNSET is not set" in (swept / "out/printed").read_text()
    done = invoke("explain", "raise", "--results", swept / "results")
    assert "cannot log in with ${TOKEN}" in done.stdout
    assert "${TOKEN} ${SOC_KEY} ${HEADER} ${NODE_KEY}" in done.stdout
    assert Store(swept / "results").find().job["env"]["FLAG"] == "1"


def test_resume_finds_the_values(swept, tmp_path):
    store = Store(shutil.copytree(swept / "results", tmp_path / "results"))
    store.folder(store.find().run_id).parquet.write_bytes(b"lost")
    other_user = NODE | {"XDG_STATE_HOME": str(tmp_path / "state")}
    done = spawn("run", "--resume", "latest", "--format=json", cwd=tmp_path, env=other_user)
    assert (json.loads(done.stdout)["counts"]["passed"], store.find().state) == (1, State.COMPLETE)
    assert "s3cret" not in done.stdout + done.stderr
    assert files_with("s3cret", store.root) == []

    changed = tmp_path / "job.yaml"
    changed.write_text(f"extends: {swept}/job.yaml\nenv: {{TOKEN: another-s3cret}}")
    refused = spawn("run", changed, "--resume", "latest", cwd=tmp_path, env=NODE)
    assert (refused.returncode, "its env was" in refused.stderr) == (2, True)
    assert "s3cret" not in refused.stderr


def test_replay_finds_the_values_without_the_job_file(swept, tmp_path):
    store = Store(shutil.copytree(swept / "results", tmp_path / "results"))
    record = store.folder(store.find().run_id).record
    record.write_text(record.read_text().replace("job.yaml", "gone.yaml"))
    assert spawn("replay", "sound", cwd=tmp_path, env=NODE).returncode == 0

    other_host = NODE | {"XDG_STATE_HOME": str(tmp_path / "state"), "SOC_KEY": PER_SOC}
    other_host["HEADER"] = "Bearer ${NODE_KEY}"
    refused = spawn("replay", "sound", cwd=tmp_path, env=other_host | {"TOKEN": "a-wrong-one"})
    assert (refused.returncode, "export TOKEN" in refused.stderr) == (2, True)
    done = spawn("replay", "raise", cwd=tmp_path, env=other_host | {"TOKEN": WRITTEN})
    assert "cannot log in with ${TOKEN}" in done.stdout
    assert "s3cret" not in done.stdout + done.stderr


def test_a_stored_job_of_the_first_release_still_gives_its_values():
    assert assemble([], {}, {"env": {"TOKEN": WRITTEN}}).env == {"TOKEN": WRITTEN}


def test_a_value_within_another_is_masked_once(monkeypatch):
    monkeypatch.setattr(secret_values, "_known", {})
    monkeypatch.setenv("FOLDER", "/home/someone")
    secret_values.register({"A": "abcdef", "B": "abcdef(gh", "C": "true", "D": "${FOLDER}/lib"})
    text = "abcdef(gh abcdef true /home/someone"
    assert secret_values.masked(text) == "${B} ${A} true /home/someone"
