"""Sweeps that share the two cards, and the two CPU slots, of a real cluster."""

import getpass
import json
import socket
from collections import Counter

import pytest

from farm.store.layout import Store
from farm.store.reading import read_columns
from tests.support import ascend
from tests.support.cluster import local_cluster
from tests.support.command import invoke
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, Turnstile, all_reduce, faulty_row, start, wait_until

CARDS = ["a:npu:0", "a:npu:1"]


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as cluster:
        env = ascend.environment(count=2, chip="Ascend910B3")
        cluster.add("a", env, num_cpus=2, resources={"NPU": 2}, labels={"soc": "Ascend910B"})
        yield cluster


class Command:
    """A driver on a track of its own. Its rows wait at its turnstile, if it is `held`."""

    def __init__(self, cluster, root, name, rows, *, held=False, more=(), cells=None):
        self.name, self.store, self.folder = name, Store(root / "store"), root / name
        self.folder.mkdir()
        self.turnstile, self.output, self.driver = Turnstile(self.folder), "", None
        params = {"ledger": str(self.folder / "ledger"), **(self.turnstile.param if held else {})}
        self.names = [f"{name}{n}" for n in range(rows)]
        rows = [faulty_row(each, cells=cells, **params) for each in self.names]
        self.cases = [write_rows(self.folder / "rows.csv", rows)]
        self.cases += [write_rows(self.folder / "more.csv", more)] if more else []
        self._cluster = cluster

    def start(self, *words):
        where = ["--address", self._cluster.address, "--results", self.store.root]
        self.driver = start(*words, *where, *FAULTY, "--track", self.name, env=self._cluster.env)
        return self

    def run(self, *flags):
        return self.start("run", *self.cases, *flags)

    def ab(self, *flags):
        (self.folder / "job.yaml").write_text("cases: rows.csv")
        for side in "ab":
            (self.folder / f"{side}.yaml").write_text(f"env: {{SIDE: side-{side}}}")
        return self.start("ab", *(self.folder / f"{n}.yaml" for n in ("job", "a", "b")), *flags)

    def listed(self):
        records = json.loads(self.farm("runs", "--format", "json").stdout)
        return next((each for each in records if each["track"] == self.name), {})

    def farm(self, *words):
        return invoke(*words, "--results", self.store.root)

    def shows(self, **fields):
        wait_until(lambda: fields.items() <= self.listed().items() or self.driver.poll())
        assert fields.items() <= self.listed().items(), self.driver.stdout.read()

    def executed(self):
        ledger = self.folder / "ledger"
        return (
            [line.split()[0] for line in ledger.read_text().splitlines()] if ledger.exists() else []
        )

    def fills_the_cluster(self):
        wait_until(lambda: self.turnstile.arrivals() == 2)
        return self

    def says(self, text):
        while text not in self.output:
            line = self.driver.stdout.readline()
            assert line, self.output
            self.output += line

    def ends(self, status=0):
        self.output += self.driver.stdout.read()
        assert (self.driver.wait(), "Traceback" in self.output) == (status, False), self.output

    def ends_whole(self):
        """Each row was executed as often as any other, and has one attempt, which passed."""
        self.ends()
        run = self.store.find("latest", self.name)
        rows = read_columns(self.store, run, ["case_name", "status"]).to_pylist()
        assert (run.state, run.planned) == ("complete", len(rows))
        assert {row["status"] for row in rows} == {"passed"}
        assert sorted(r["case_name"] for r in rows if r["case_name"] != "gang") == sorted(
            self.names
        )
        executed = Counter(self.executed())
        assert (executed.keys(), len(set(executed.values()))) == (set(self.names), 1)


@pytest.fixture
def command(cluster, tmp_path):
    made = []

    def make(*args, **options):
        made.append(Command(cluster, tmp_path, *args, **options))
        return made[-1]

    yield make
    for driver in filter(None, (each.driver for each in made)):
        driver.kill()
        driver.communicate()


def test_a_gate_gets_a_card_within_one_shard_and_gives_it_back(command):
    nightly = command("nightly", 200, held=True).run().fills_the_cluster()
    nightly.shows(devices=CARDS, done=0, planned=200)
    gate = command("gate", 20).run("--priority", 5)
    gate.shows(state="running", priority=5, devices=[], waiting_for=[nightly.listed()["run_id"]])
    nightly.says(f"Giving devices to {gate.listed()['run_id']}")

    nightly.turnstile.let_through(0)  # Only the two shards that are running can end.
    gate.ends_whole()
    assert nightly.listed()["done"] <= 2

    nightly.shows(devices=CARDS, waiting_for=[])
    nightly.turnstile.let_through()
    nightly.ends_whole()


def test_a_comparison_waits_its_turn_is_cancelled_and_goes_first_with_a_priority(command):
    nightly = command("nightly", 200, held=True).run().fills_the_cluster()
    patient = command("patient", 1).ab("--priority", -1)
    patient.shows(waiting_for=[nightly.listed()["run_id"]])
    assert patient.farm("cancel", patient.listed()["experiment"]).exit_code == 0
    patient.ends(3)
    assert "cancelled by" in patient.output

    gate = command("gate", 2).ab("--priority", 1)
    nightly.says("Giving devices to ab-")
    nightly.turnstile.let_through(0)
    gate.ends()
    nightly.turnstile.let_through()
    nightly.ends_whole()


def test_equal_sweeps_halve_the_node_and_then_each_gets_all_of_it_for_a_gang(command):
    gang = {"held": True, "more": [all_reduce("gang")]}
    first, second = command("x", 1100, **gang), command("y", 2, **gang)  # x has three shards.
    first.run("--device", "cpu").fills_the_cluster()
    second.run("--device", "cpu")
    first.says("Giving devices")
    first.turnstile.let_through(0)
    wait_until(lambda: (first.turnstile.arrivals(), second.turnstile.arrivals()) == (3, 1))
    for each in (first, second):
        each.turnstile.let_through()
    for each in (first, second):
        each.ends_whole()


def test_a_timing_on_the_cpu_waits_for_every_slot_of_the_host(command):
    nightly = command("nightly", 200, held=True).run("--device", "cpu").fills_the_cluster()
    timed = command("timed", 1, held=True, cells={"TestType": "Performance"})
    timed.run("--device", "cpu", "--priority", 1)
    nightly.says("Giving devices")
    nightly.turnstile.let_through(0)
    timed.shows(planned=1, devices=["a:cpu:0"])
    wait_until(lambda: nightly.listed()["waiting_for"])
    assert not timed.executed()

    nightly.turnstile.let_through()
    wait_until(timed.executed)
    timed.shows(devices=["a:cpu:0", "a:cpu:1"])
    timed.turnstile.let_through()
    timed.ends()
    nightly.ends_whole()


def test_the_cards_of_a_driver_that_dies_go_to_the_sweep_that_waits(command):
    urgent = command("urgent", 200, held=True).run("--priority", 9).fills_the_cluster()
    nightly = command("nightly", 20).run()
    nightly.shows(waiting_for=[urgent.listed()["run_id"]])
    urgent.driver.kill()
    nightly.ends_whole()
    assert urgent.listed()["stopped_by"] == "the driver died"


def test_a_cancelled_sweep_is_resumed_and_can_be_cancelled_while_it_waits(command):
    nightly = command("nightly", 200, held=True)
    nightly.turnstile.let_through(10)
    nightly.run()
    wait_until(lambda: nightly.listed().get("done"))
    done = nightly.farm("cancel", "latest", "--format", "json")
    [record] = json.loads(done.stdout)
    reason = f"it was cancelled by {getpass.getuser()}@{socket.gethostname()}"
    assert (done.exit_code, record["state"], record["stopped_by"]) == (0, "incomplete", reason)
    assert 0 < record["done"] <= 10
    nightly.ends(3)

    urgent = command("urgent", 200, held=True).run("--priority", 9).fills_the_cluster()
    nightly.start("run", "--resume", record["run_id"], "--priority", 3)
    nightly.shows(state="running", priority=3, waiting_for=[urgent.listed()["run_id"]])
    assert nightly.farm("cancel", record["run_id"]).exit_code == 0
    nightly.ends(3)
    assert nightly.listed() == record

    assert urgent.farm("cancel", "latest@urgent").exit_code == 0
    nightly.turnstile.let_through()
    nightly.start("run", "--resume", record["run_id"]).ends()
    nightly.shows(state="complete", done=200, planned=200)
