"""Seeded histories of 64 commits through `farm bisect`, and through `git bisect run`.

`FARM_BENCH_SEED` picks other histories. Both tools get the same repository and the same two ends.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, Options, main
from tests.support.histories import git, random_history, write_project

# What a team would give to `git bisect run`: one timing, against a limit between those of the ends.
_TIMING = """
import array, ctypes, statistics, subprocess, sys, time
build = "cc -O1 -falign-functions=4096 -shared -fPIC -o ../k.so all.c"
if subprocess.run(build, shell=True).returncode:
    sys.exit(125)
kernel = ctypes.CDLL("../k.so")[sys.argv[1]]
tensors = [array.array("f", [1]) * 2**18 for _ in "xyz"]
arguments = [*(ctypes.c_void_p(each.buffer_info()[0]) for each in tensors), ctypes.c_long(2**18)]
samples = []
for _ in range(200):
    start = time.perf_counter()
    kernel(*arguments)
    samples.append(time.perf_counter() - start)
print(statistics.median(samples))
sys.exit(statistics.median(samples) > float(sys.argv[2]))
"""


def git_bisect(repo: Path, good: str, bad: str, kernel: str) -> str | None:
    script = [sys.executable, "-c", _TIMING, kernel]
    ends = []
    for commit in (good, bad):
        git(repo, "checkout", "--quiet", commit)
        ends.append(float(subprocess.check_output([*script, "inf"], cwd=repo)))
    git(repo, "bisect", "start", bad, good)
    command = ["git", "bisect", "run", *script, str(sum(ends) / 2)]
    done = subprocess.run(command, cwd=repo, capture_output=True)
    found = git(repo, "rev-parse", "refs/bisect/bad").strip() if done.returncode == 0 else None
    git(repo, "bisect", "reset", "main")
    return found


def measure(options: Options) -> Iterator[Figure]:
    first = int(os.environ.get("FARM_BENCH_SEED", 0))
    counts: Counter[str] = Counter()
    for seed in range(first, first + (2 if options.quick else 12)):
        plan = random_history(seed)
        with tempfile.TemporaryDirectory() as name:
            commits = write_project(Path(name), plan)
            command = [sys.executable, "-m", "farm", "bisect", "job.yaml", commits[0], "main"]
            command += ["--workers", "1", "--format", "json"]
            done = subprocess.run(command, cwd=name, capture_output=True, text=True)
            found = [each for each in json.loads(done.stdout) if each["commit"]]
            planted = {f.kernel: (f, commits[n]) for n, c in enumerate(plan) for f in c.faults}
            named = {(each["case_name"].removesuffix("_perf"), each["commit"]) for each in found}
            counts["wrong"] += len(named - {(k, commit) for k, (_, commit) in planted.items()})
            for kernel, (fault, commit) in planted.items():
                kind = "slow" if fault.kind == "latency" else "exact"
                counts[kind] += 1
                counts[f"{kind} found"] += (kernel, commit) in named
                if kind == "slow":
                    other = git_bisect(Path(name, "repo"), commits[0], commits[-1], kernel)
                    counts["git found"] += other == commit
                    counts["git wrong"] += other not in (commit, None)
            if len(planted) == 1:
                builds = len(list(Path(name).glob("cache/*/build.log")))
                counts["builds"] = max(counts["builds"], builds)

    def share(measure: str, found: str, of: str, least: float | None = None) -> Figure:
        value, note = 100 * counts[found] / max(counts[of], 1), f"{counts[found]} of {counts[of]}"
        return Figure(measure, value, "%", at_least=least, note=note)

    yield share("Bisect: status and precision faults named", "exact found", "exact", 100)
    yield share("Bisect: slowdowns named", "slow found", "slow", 95)
    yield Figure("Bisect: wrong commits named", counts["wrong"], "", at_most=0)
    yield Figure("Bisect: most builds for a single culprit", counts["builds"], "", at_most=10)
    yield share("git bisect run: slowdowns named", "git found", "slow")
    yield Figure("git bisect run: wrong commits named", counts["git wrong"], "")


if __name__ == "__main__":
    main(measure)
