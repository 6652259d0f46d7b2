"""How often `farm ab` calls a build worse, against itself and with planted slowdowns.

Each comparison has fresh processes, and the judgement of the real command. They share one cluster.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.harness import Figure, Options, main
from farm.analysis.policy import SMALLEST_SLOWDOWN
from farm.builds.comparing import RISK, plan_ab
from farm.builds.experiment import Experiment
from farm.builds.judging import Strictness, judge
from farm.builds.questions import together
from farm.job.reading import assemble
from farm.measures import LATENCY
from farm.store.layout import Store
from farm.sweep.launch import Cluster, open_cluster
from farm.sweep.stopping import Stop
from tests.support.histories import Fault, line, write_project

_NEIGHBOUR = (
    "import time\nwhile True:\n    for _ in range(200): bytes(1 << 23)\n    time.sleep(0.05)"
)


def compared(cluster: Cluster, work: float, times: int) -> tuple[float, str]:
    """Returns the share that was `worse`, and a note, for a kernel with `work` times the work."""
    with tempfile.TemporaryDirectory() as name:
        folder, history = Path(name), line(2)
        history[1].faults = [Fault("latency", "k0", work)]
        commits = write_project(folder, history)
        job = assemble([folder / "job.yaml"], {"select": {"names": ["k0_perf"]}, "workers": 1})
        plan = plan_ab(job, Store(folder / "results"), commits[0], commits[work > 1])
        with Experiment(cluster, plan.prepared, plan.variants, Stop()) as experiment:
            [row], criteria = experiment.rows_of("A", "B"), Strictness(SMALLEST_SLOWDOWN, RISK)
            steps = [judge(row, LATENCY, "A", "B", criteria, f"run {n}") for n in range(times)]
            found = together(steps, experiment.answer)
    verdicts = Counter(str(each.verdict) for each in found)
    ratio = median(each.interval.ratio for each in found if each.interval)
    return 100 * verdicts["worse"] / times, f"{dict(verdicts)}; measured {ratio - 1:+.1%}"


def _figures(cluster: Cluster, times: int) -> Iterator[Figure]:
    for title in ("A/B: itself is worse", "A/B: itself is worse, with a busy neighbour"):
        with ExitStack() as stack:
            if "neighbour" in title:
                neighbour = subprocess.Popen([sys.executable, "-c", _NEIGHBOUR])
                stack.enter_context(neighbour)
                stack.callback(neighbour.kill)
            share, note = compared(cluster, 1, times)
        yield Figure(title, share, "%", at_most=2, note=note)
    for work, least, count in ((1.1, 90, times * 2 // 5), (1.07, None, times // 5)):
        share, note = compared(cluster, work, max(count, 1))
        title = f"A/B: {work - 1:.0%} more work is worse"
        yield Figure(title, share, "%", at_least=least, note=note)


def measure(options: Options) -> Iterator[Figure]:
    """An open cluster discards what is printed, so the figures wait until it has closed."""
    with open_cluster(assemble([], {"device": "cpu", "workers": 1})) as cluster:
        figures = list(_figures(cluster, 3 if options.quick else 50))
    yield from figures


if __name__ == "__main__":
    main(measure)
