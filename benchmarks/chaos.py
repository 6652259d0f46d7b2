"""A sweep on a real cluster whose executors, nodes and driver are killed at random.

Drivers are also killed as they start and as they confirm a slowdown, and journals are damaged.
Some rows fail or crash by themselves, so each row has a true verdict to be held against.
"""

import itertools
import random
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.harness import Figure, Options, main
from farm.store.layout import Store
from tests.support.cluster import LocalCluster, local_cluster
from tests.support.command import spawn
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, attempts, faulty_row, start, stored, wait_until

_TRUTH = {None: "passed", "wrong": "failed", "segfault": "crashed"}


@dataclass(frozen=True)
class Damage:
    kills: Counter[str]
    lost: int
    doubled: int
    wrongly_blamed: int


class Storm:
    def __init__(self, cluster: LocalCluster, folder: Path, seed: int) -> None:
        self.kills: Counter[str] = Counter()
        self._cluster = cluster
        self._folder = folder
        self._random = random.Random(seed)
        self._names = (f"node{number}" for number in itertools.count())
        self._nodes = [self._new_node(), self._new_node()]
        self.driver = self._drive(folder / "job.yaml", *FAULTY)

    def strike(self, victim: str) -> None:
        if victim == "driver":
            self._restart_driver()
        elif victim == "starting driver":
            self._restart_driver()
            time.sleep(self._random.uniform(0.2, 3))
            self._restart_driver()
        elif victim == "journal":
            self._damage_journal()
        elif victim == "node":
            self._cluster.kill(self._nodes.pop(self._random.randrange(2)))
            self._nodes.append(self._new_node())
        elif not self._kill_executor():
            return
        self.kills[victim] += 1

    def finish(self) -> None:
        """Resumes a sweep that says that it is incomplete, as one that lost results must."""
        output = self.driver.communicate()[0]
        if self.driver.returncode == 3 and self.kills["journal"]:
            self.driver = self._drive("--resume", "latest")
            output = self.driver.communicate()[0]
        assert self.driver.returncode in (0, 1), output

    def _restart_driver(self) -> None:
        self.driver.kill()
        self.driver.wait()
        self.driver = self._drive("--resume", "latest")

    def _damage_journal(self) -> None:
        journal = self._random.choice(sorted(self._folder.glob("runs/*/journal-*")))
        with journal.open("r+b") as file:
            file.seek(self._random.randrange(max(journal.stat().st_size - 8, 1)))
            file.write(self._random.randbytes(8))

    def _kill_executor(self) -> bool:
        """One of those that ran the last few cases."""
        pids = {
            int(line.split()[1]) for line in (self._folder / "ledger").read_text().splitlines()[-5:]
        }
        for pid in self._random.sample(sorted(pids), len(pids)):
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                if process.name().startswith("ray::Executor") and self._cluster.owns(process):
                    process.kill()
                    return True
        return False

    def _new_node(self) -> str:
        name = next(self._names)
        self._cluster.add(name, num_cpus=1)
        return name

    def _drive(self, *arguments: object) -> subprocess.Popen:
        where = ["--address", self._cluster.address, "--results", self._folder]
        return start("run", *arguments, *where, env=self._cluster.env)


def chaos(cases: int, victims: list[str], seed: int = 0) -> Damage:
    """The strikes fall at random points of the first nine tenths of the sweep."""
    draw = random.Random(seed)
    faults = draw.choices(list(_TRUTH), weights=[985, 12, 3], k=cases)
    moments = sorted(draw.sample(range(1, cases * 9 // 10), len(victims)))
    with tempfile.TemporaryDirectory() as name, local_cluster() as cluster:
        folder = Path(name)
        # Slow enough that most kills find a case in flight.
        pace = {"sleep": 0.04, "ledger": str(folder / "ledger")}
        write_rows(
            folder / "rows.csv", [faulty_row(str(n), fault=f, **pace) for n, f in enumerate(faults)]
        )
        (folder / "job.yaml").write_text("cases: rows.csv\nnode_wait_s: 120")
        storm, seen = Storm(cluster, folder, seed), 0
        for moment, victim in zip(moments, draw.sample(victims, len(victims)), strict=True):
            wanted = storm.kills.total() + 1
            while storm.kills.total() < wanted and storm.driver.poll() is None:
                time.sleep(0.1)
                if (count := stored(folder)) >= max(moment, seen + 1):
                    seen = count
                    storm.strike(victim)
        storm.finish()
        stood = [row for row in attempts(folder) if row["stands"]]

    results = Counter(row["case_name"] for row in stood)
    wrong = sum(row["status"] != _TRUTH[faults[int(row["case_name"])]] for row in stood)
    return Damage(storm.kills, cases - len(results), results.total() - len(results), wrong)


def lost_alerts(nights: int) -> int:
    """Kills the driver between the two timings of a slower case, each night, and resumes it."""
    lost = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        row = faulty_row("slower", cells={"TestType": "Performance"}, sleep=0.004)
        where = ["--workers", 1, "--results", folder]
        sweep = ["run", write_rows(folder / "rows.csv", [row]), *FAULTY, *where]
        for _ in range(nights):
            assert spawn(*sweep).returncode == 0
            runs, slow = len(Store(folder).runs()), {"FAULTY_SLOWDOWN": "10"}
            driver = start(*sweep, env=slow)
            wait_until(lambda runs=runs: len(Store(folder).runs()) > runs and stored(folder))
            driver.kill()
            driver.communicate()
            assert [each["purpose"] for each in attempts(folder)] == ["first"]
            resumed = spawn("run", "--resume", "latest", *where, env=slow)
            lost += "opened 1 regression" not in resumed.stdout or resumed.returncode != 1
            assert spawn("prune", "latest", "--yes", "--results", folder).returncode == 0
    return lost


def short_form() -> Damage:
    return chaos(400, ["executor"] * 4 + ["node", "starting driver", "journal"])


def measure(options: Options) -> Iterator[Figure]:
    victims = ["executor"] * 84 + ["node"] * 10 + ["driver"] * 10
    victims += ["starting driver"] * 5 + ["journal"] * 10
    damage = short_form() if options.quick else chaos(5000, victims)
    kills = ", ".join(f"{count} of {victim}s" for victim, count in damage.kills.most_common())
    yield Figure("Chaos: strikes", damage.kills.total(), "", at_least=100, note=kills)
    yield Figure("Chaos: results lost", damage.lost, "", at_most=0)
    yield Figure("Chaos: results doubled", damage.doubled, "", at_most=0)
    yield Figure("Chaos: results with the wrong verdict", damage.wrongly_blamed, "", at_most=0)
    nights = 1 if options.quick else 5
    note = f"of {nights}"
    yield Figure("Chaos: slowdowns lost to a kill", lost_alerts(nights), "", at_most=0, note=note)


if __name__ == "__main__":
    main(measure)
