"""A sweep on a real cluster whose executors, nodes and driver are killed at random.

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
from tests.support.cluster import LocalCluster, local_cluster
from tests.support.rows import write_rows
from tests.support.sweeps import FAULTY, attempts, faulty_row, start, stored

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
            self.driver.kill()
            self.driver.wait()
            self.driver = self._drive("--resume", "latest")
        elif victim == "node":
            self._cluster.kill(self._nodes.pop(self._random.randrange(2)))
            self._nodes.append(self._new_node())
        elif not self._kill_executor():
            return
        self.kills[victim] += 1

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
        output = storm.driver.communicate()[0]
        assert storm.driver.returncode in (0, 1), output
        stood = [row for row in attempts(folder) if row["stands"]]

    results = Counter(row["case_name"] for row in stood)
    wrong = sum(row["status"] != _TRUTH[faults[int(row["case_name"])]] for row in stood)
    return Damage(storm.kills, cases - len(results), results.total() - len(results), wrong)


def short_form() -> Damage:
    return chaos(400, ["executor"] * 4 + ["node", "driver"])


def measure(options: Options) -> Iterator[Figure]:
    victims = ["executor"] * 84 + ["node"] * 10 + ["driver"] * 10
    damage = short_form() if options.quick else chaos(5000, victims)
    kills = ", ".join(f"{count} of {victim}s" for victim, count in damage.kills.most_common())
    yield Figure("Chaos: kills", damage.kills.total(), "", at_least=100, note=kills)
    yield Figure("Chaos: results lost", damage.lost, "", at_most=0)
    yield Figure("Chaos: results doubled", damage.doubled, "", at_most=0)
    yield Figure("Chaos: results with the wrong verdict", damage.wrongly_blamed, "", at_most=0)


if __name__ == "__main__":
    main(measure)
