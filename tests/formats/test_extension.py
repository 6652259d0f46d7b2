"""An installed extension reaches every command, with no edit to the farm."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.command import spawn

TWO_SWEEPS_ON_ONE_CLUSTER = """
import signal, sys
from pathlib import Path
from farm.job.reading import assemble
from farm.store.layout import Store
from farm.sweep.launch import open_cluster
from farm.sweep.preparation import prepare

jobs = [assemble([Path("cases")], {"toy_rate": rate, "workers": 1}) for rate in (200, 150)]
with open_cluster(jobs[0]) as cluster:
    handler = signal.getsignal(signal.SIGINT)
    for job in jobs:
        cluster.sweep(prepare(job, Store(Path("results"))))
    assert signal.getsignal(signal.SIGINT) is handler
"""


def test_a_format_and_a_measure_reach_report_trend_and_regressions(tmp_path):
    package = tmp_path / "site/toy-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[npu_farm.extensions]\ntoy = toy_extension\n")
    paths = [package.parent, Path(__file__).parent / "toy", os.environ.get("PYTHONPATH", "")]
    env = {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    (tmp_path / "cases/Doubling.toy").mkdir(parents=True)
    (tmp_path / "cases/Doubling.toy/length").write_text("64")
    script = [sys.executable, "-c", TWO_SWEEPS_ON_ONE_CLUSTER]
    subprocess.run(script, cwd=tmp_path, env=os.environ | env, check=True)

    def answer(*command):
        done = spawn(*command, "--format", "json", cwd=tmp_path, env=env)
        return done.returncode, json.loads(done.stdout)

    _, report = answer("report")
    assert report["counts"]["passed"] == 1
    assert [row["items_per_s"] for row in report["throughput"]] == [150]
    _, points = answer("trend", "Doubling")
    assert [(p["items_per_s"], p["error_ratio"]) for p in points] == [(200, 0), (150, 0)]
    status, [change] = answer("regressions")
    assert (status, change["state"], change["unit"]) == (1, "open", "items/s")
    assert (change["before"], change["after"]) == (200, 150)
