"""Sweeps that join a real cluster whose nodes have doubles of Ascend cards."""

import json
import shutil
import socket
from pathlib import Path

import pytest
import torch

from farm.formats.atb import tensor_dump
from farm.store.layout import Store
from tests.support import ascend
from tests.support.cluster import local_cluster
from tests.support.command import invoke, spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, Turnstile, faulty_row, results, start, stored, wait_until

CHIPS = {"Ascend910B": "Ascend910B3", "Ascend950": "Ascend950PR_9579"}
VISIBLE = "ASCEND_RT_VISIBLE_DEVICES"


def add_node(cluster, name, soc, cards="0", **settings):
    env = ascend.environment(count=8, chip=CHIPS[soc], **settings) | {VISIBLE: cards}
    cluster.add(
        name, env, num_cpus=0, resources={"NPU": len(cards.split(","))}, labels={"soc": soc}
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as cluster:
        add_node(cluster, "a", "Ascend910B", cards="2,5")
        yield cluster


@pytest.fixture
def run(cluster, tmp_path, monkeypatch):
    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    return ["run", "--address", cluster.address, "--results", tmp_path, *FAULTY]


@pytest.fixture
def one_row(tmp_path):
    return write_rows(tmp_path / "one.csv", [faulty_row("add")])


def test_a_wrong_token_is_named(run, one_row):
    done = spawn(*run, one_row, env={"RAY_AUTH_TOKEN": "0" * 64})
    assert (done.returncode, "token" in done.stderr) == (2, True)


def test_an_unreachable_address_is_named(one_row, tmp_path):
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistened.getsockname()[1]}"
        done = invoke("run", one_row, "--address", address, "--results", tmp_path)
    assert (done.exit_code, "unreachable" in done.stderr) == (2, True)


def test_a_soc_that_no_node_has_is_named(run, one_row):
    done = spawn(*run, one_row, "--soc", "Ascend310P")
    assert (done.returncode, "no node has an Ascend310P" in done.stderr) == (2, True)


def test_info_lists_the_cards_of_each_node(cluster):
    done = spawn("info", "--address", cluster.address, "--format", "json", env=cluster.env)
    cards = {card["device_id"]: card["soc"] for card in json.loads(done.stdout)}
    assert cards == {"a:npu:2": "Ascend910B", "a:npu:5": "Ascend910B"}


def test_plugins_and_tensor_files_reach_a_node_that_lacks_them(cluster, tmp_path):
    here = Path("/proc/self/cwd")  # Another folder to every process.
    shutil.copy(FAULTY[1], tmp_path / "plugin.py")
    for name, value in (("x.bin", 1), ("sum.bin", 2)):
        (tmp_path / name).write_bytes(tensor_dump.dumps(torch.full((16, 64), value).half()))
    files = {"InTensorFile": "x.bin;x.bin", "OutTensorFile": "sum.bin"}
    write_rows(tmp_path / "rows.csv", [faulty_row("add", cells=files)])
    run = ["run", here / "rows.csv", "--plugin", here / "plugin.py", "--provider", "faulty"]
    done = spawn(*run, "--address", cluster.address, "--workers", 1, env=cluster.env, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_two_sweeps_share_a_cluster_and_a_store(run, tmp_path):
    rows = write_rows(tmp_path / "rows.csv", [faulty_row(f"add{n}") for n in range(50)])
    drivers = [start(*run, rows) for _ in range(2)]
    outputs = [driver.communicate()[0] for driver in drivers]
    assert [driver.returncode for driver in drivers] == [0, 0], outputs
    assert [(run.state, run.planned) for run in Store(tmp_path).runs()] == [("complete", 50)] * 2


def test_nodes_with_different_builds_are_refused_by_name(cluster, run, one_row):
    add_node(cluster, "odd", "Ascend910B", cann="0.0.1")
    done = spawn(*run, one_row)
    cluster.kill("odd")
    assert done.returncode == 2
    assert all(word in done.stderr for word in ("odd", "0.0.1", "allow_mixed_builds"))


def test_no_row_is_lost_or_doubled_when_one_node_dies_and_another_joins(cluster, run, tmp_path):
    add_node(cluster, "doomed", "Ascend950")
    ledger = {"ledger": str(tmp_path / "ledger"), "variable": VISIBLE}
    turnstile = Turnstile(tmp_path)
    turnstile.let_through(20)
    kinds = [("Ascend910B,Ascend950", {}), ("Ascend910B", {}), ("Ascend950", turnstile.param)]
    rows = [
        faulty_row(f"add{n}", cells={"SocVersion": socs}, **ledger, **held)
        for n, (socs, held) in enumerate(kinds * 100)
    ]
    write_rows(tmp_path / "rows.csv", rows)
    (tmp_path / "job.yaml").write_text("cases: rows.csv\nnode_wait_s: 120")

    driver = start(*run, tmp_path / "job.yaml")
    wait_until(lambda: stored(tmp_path) and any(r["node"] == "doomed" for r in results(tmp_path)))
    cluster.kill("doomed")
    add_node(cluster, "late", "Ascend950", cards="7")
    turnstile.let_through()
    output = driver.communicate()[0]
    cluster.kill("late")

    assert driver.returncode == 0, output
    rows = results(tmp_path)
    assert len(rows) == len({(row["row_id"], row["target_soc"]) for row in rows}) == 600
    ran = [row for row in rows if row["status"] != "skipped"]
    assert [(row["status"], row["flaky"]) for row in ran] == [("passed", False)] * 400
    assert {(row["device_id"], row["soc"], row["target_soc"]) for row in ran} == {
        ("a:npu:2", "Ascend910B", "Ascend910B"),
        ("a:npu:5", "Ascend910B", "Ascend910B"),
        ("doomed:npu:0", "Ascend950", "Ascend950"),
        ("late:npu:7", "Ascend950", "Ascend950"),
    }
    lines = (tmp_path / "ledger").read_text().splitlines()
    seen = {int(pid): cards for _, pid, cards in map(str.split, lines)}
    assert all(seen[row["pid"]] == row["device_id"].rpartition(":")[2] for row in ran)
    assert set(Store(tmp_path).find().builds) == {"a", "doomed", "late"}
