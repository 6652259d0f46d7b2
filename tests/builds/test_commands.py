"""`run`, `ab` and `bisect` on a real git repository of a C library."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from farm.store.layout import Store
from tests.support.cluster import local_cluster
from tests.support.command import invoke, spawn
from tests.support.histories import Fault, git, line, write_project
from tests.support.programs import needs
from tests.support.stores import records
from tests.support.sweeps import start, wait_until

pytestmark = needs("cc")

FUNC = ["--kind", "func", "--workers", 1]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Commit 2 loses precision, 3 does not build, 5 crashes a kernel, and 6 slows one down."""
    folder, plan = tmp_path_factory.mktemp("project"), line(7)
    plan[2].faults, plan[3].builds = [Fault("precision", "k0")], False
    plan[5].faults, plan[6].faults = [Fault("crash", "k1")], [Fault("latency", "k2", 3)]
    return folder, write_project(folder, plan)


@pytest.fixture
def own(project, tmp_path):
    """A copy of the project that a test may change."""
    return shutil.copytree(project[0], tmp_path / "own", ignore=shutil.ignore_patterns("cache"))


def test_the_gate_fails_a_loss_of_precision_that_still_passes(project, tmp_path):
    folder, commits = project
    before = git(folder / "repo", "status", "--porcelain", "--ignored", "--branch")
    outputs = ["-o", tmp_path / "comment.md", "-o", tmp_path / "junit.xml", "--format", "json"]
    where = ["--results", tmp_path / "store", "--workers", 1, "-t", "k0,k1,k2_perf"]
    done = spawn("ab", folder / "job.yaml", commits[0], "main", "--changed", *outputs, *where)
    answer = json.loads(done.stdout)
    worse = {(c["case_name"], c["kind"]): c for c in answer["cases"] if c["verdict"] == "worse"}
    assert (done.returncode, answer["verdict"]) == (1, "worse")
    assert set(worse) == {("k0", "precision"), ("k1", "status"), ("k2_perf", "latency")}
    slow = worse["k2_perf", "latency"]
    assert 1.05 < slow["low"] <= slow["ratio"] <= slow["high"]
    assert "| precision | `k0` |" in (tmp_path / "comment.md").read_text()
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//failure")) == 3
    assert git(folder / "repo", "status", "--porcelain", "--ignored", "--branch") == before
    assert Store(tmp_path / "store").tracks() == {}


def test_builds_that_exist_are_named_by_job_files(project, tmp_path):
    folder, commits = project
    for name, commit in (("old", commits[2]), ("new", commits[0])):
        git(folder, "clone", "--quiet", "repo", tmp_path / name)
        git(tmp_path / name, "checkout", "--quiet", commit)
        build = f"cd {tmp_path / name} && cc -shared -fPIC -o k.so all.c"
        (tmp_path / f"{name}.sh").write_text(f"({build}); export KERNELS={tmp_path / name}/k.so")
        (tmp_path / f"{name}.yaml").write_text(f"setup: {name}.sh")
    (tmp_path / "job.yaml").write_text(f"cases: {folder}/cases.csv\nplugins: {folder}/plugin.py")
    done = spawn("ab", "job.yaml", "old.yaml", "new.yaml", *FUNC, cwd=tmp_path)
    assert (done.returncode, "3 rows: 1 better, 2 same." in done.stdout) == (0, True), done.stdout


def test_changed_runs_only_the_operators_whose_sources_differ(own):
    command = ["ab", own / "job.yaml", "main", ".", "--changed", "--results", own / "store"]
    done = invoke(*command)
    assert (done.exit_code, "No file differs" in done.output) == (0, True)
    (own / "repo/src/softmax.c").write_text("")
    done = invoke(*command)
    assert (done.exit_code, "no case of Softmax" in done.output) == (3, True)


def test_a_sweep_bisects_what_it_opened_and_replays_its_own_build(own, project):
    commits, store = project[1], Store(own / "results")
    with (own / "job.yaml").open("a") as job:
        job.write("bisect_minutes: 5\n")
    assert spawn("run", "job.yaml", "--commit", commits[0], *FUNC, cwd=own).returncode == 0
    done = spawn("run", "job.yaml", *FUNC, cwd=own)
    assert done.returncode == 1
    assert f"First bad commit {commits[2][:10]}" in done.stdout
    changes = {each["case_name"]: each for each in records(store, "regressions", status=1)}
    found = {name: each["first_bad_commit"] for name, each in changes.items()}
    assert found == {"k0": commits[2], "k1": commits[5]}
    assert any(each.startswith("libk.so ") for each in changes["k0"]["suspects"])
    for command in (["regressions"], ["explain", "k0"]):
        shown = invoke(*command, "--results", store.root).stdout
        assert f"{commits[2][:10]} by Test Author" in " ".join(shown.split()), command

    assert records(store, "diff", f"commit:{commits[0][:7]}", "latest", "-t", "k2") == []
    shutil.rmtree(own / "repo")
    shutil.rmtree(own / "cache")
    assert records(store, "replay", "k1", status=1)[0]["status"] == "crashed"


def test_a_cause_outside_the_repository_is_said_to_be_so(own):
    store, plugin = Store(own / "results"), own / "plugin.py"
    sweep = ["run", "job.yaml", "-t", "k2", *FUNC]
    (own / "repo/notes.txt").write_text("not committed")
    assert spawn(*sweep, cwd=own).returncode == 0
    assert store.find().labels["commit"].endswith("-dirty")
    plugin.write_text(plugin.read_text().replace("return [out]", "return [out * 1.0001]"))
    assert spawn(*sweep, cwd=own).returncode == 1
    [change] = records(store, "regressions")
    done = spawn("bisect", change["group"], cwd=own)
    assert done.returncode == 1
    assert "the cause is not in the repository" in done.stdout
    assert "plugins " in done.stdout.partition("The other suspects")[2]


def test_a_killed_bisection_goes_on_across_two_nodes_that_lack_the_repository(own, project):
    commits = project[1]
    with local_cluster() as cluster:
        for name in "ab":
            (own / name).mkdir()
            cluster.add(name, {"TMPDIR": str(own / name)}, num_cpus=1)
        command = ["bisect", own / "job.yaml", commits[0], "main", "--kind", "func"]
        command += ["--address", cluster.address, "--results", own / "results", "--format", "json"]
        first = start(*command, env=cluster.env)
        wait_until(lambda: len(list(own.glob("cache/*/artifacts.tar.gz"))) > 2)
        first.kill()
        first.communicate()
        done = spawn(*command, env=cluster.env)
    assert (done.returncode, "Going on from where" in done.stderr) == (1, True), done.stderr
    names = ("case_name", "kind", "commit", "author", "subject")
    assert [tuple(each[name] for name in names) for each in json.loads(done.stdout)] == [
        ("k0", "precision", commits[2], "Test Author", "Change 2"),
        ("k1", "status", commits[5], "Test Author", "Change 5"),
    ]
    assert any(list((own / name).rglob("libk.so")) for name in "ab")


@pytest.mark.parametrize(
    ("revision", "edit", "said"),
    [
        ("$(touch made); nowhere", ("", ""), "has no revision"),
        ("main~3", ("", ""), "no_such_name"),
        ("main", ("out/*.so", "out/libm.so"), "left no artifact out/libm.so"),
        ("main", ("  cache:", "  build_timeout: 0.001\n  cache:"), "build.log"),
        ("main", ("repo: repo", "repo: /"), "is no git repository"),
    ],
)
def test_what_cannot_be_built_is_named(own, monkeypatch, revision, edit, said):
    monkeypatch.chdir(own)
    (own / "job.yaml").write_text((own / "job.yaml").read_text().replace(*edit))
    for command in (["run", "job.yaml", "--commit"], ["ab", "job.yaml", "main~6"]):
        done = invoke(*command, revision)
        assert (done.exit_code, said in done.output) == (2, True), done.output
    assert not list(own.rglob("made"))


def test_a_shallow_clone_is_named(own, project):
    (own / "repo").rename(own / "whole")
    git(own, "clone", "--quiet", "--depth=2", (own / "whole").as_uri(), "repo")
    done = invoke("bisect", own / "job.yaml", project[1][0], "main", "--results", own / "store")
    assert (done.exit_code, "shallow clone" in done.output) == (2, True)
