"""What makes a night shorter: reused verdicts, a card that is kept fed, and a quick start."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import Figure, Options, best_seconds, farm, main
from benchmarks.overhead import LARGE, SMALL, add_rows, seconds_each
from tests.support import ascend
from tests.support.rows import row, write_rows
from tests.support.sweeps import results

_WAITING_KERNEL = """
import os, time, farm

@farm.implementation("ElewiseOperation", provider="waiting")
def add(inputs, params):
    done_at = time.monotonic() + float(os.environ["KERNEL_S"])
    total = inputs[0] + inputs[1]
    time.sleep(max(done_at - time.monotonic(), 0))
    return [total]
"""


def host_seconds(result: dict) -> float:
    return result["duration_s"] - result["device_s"]


def large_rows(count: int) -> Iterator[dict]:
    heads = {"headNum": 16, "kvHeadNum": 16, "qkScale": 0.088, "calcType": 3}
    for n in range(count):
        yield row("Linear", {"hasBias": False}, f"{2048 + n},4096;4096,4096", CaseName=f"l{n}")
        yield row(
            "SelfAttention",
            heads,
            ";".join([f"{2048 + n},16,128"] * 3 + ["1"]),
            "float16;float16;float16;int32",
            CaseName=f"a{n}",
            DataGenType=";".join(["customize"] * 4),
        )


def second_night(options: Options) -> Figure:
    """The default share of the rows is judged afresh, as on any night."""
    nights = []
    with tempfile.TemporaryDirectory() as name:
        rows = write_rows(Path(name, "rows.csv"), large_rows(2 if options.quick else 20))
        for _ in range(2):
            farm("run", rows, "--device", options.device, "--workers", 1, "--results", name)
            nights.append(results(Path(name)))
    assert {each["status"] for night in nights for each in night} == {"passed"}
    first, second = (sum(map(host_seconds, night)) for night in nights)
    reused = sum(each["verdict_reused"] for each in nights[1])
    note = f"{second:.1f} s against {first:.1f} s; {reused} of {len(nights[1])} verdicts reused"
    name = "Host time on large Linear and attention rows, second night"
    return Figure(name, second / first, at_most=0.25, note=note)


def on_a_double(executors: int, kernel_s: float, count: int) -> list[dict]:
    env = ascend.environment(count=1) | {"KERNEL_S": str(kernel_s)}
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, env):
        folder = Path(name)
        write_rows(folder / "rows.csv", add_rows(LARGE, count))
        (folder / "kernel.py").write_text(_WAITING_KERNEL)
        job = f"cases: rows.csv\nplugins: kernel.py\nexecutors_per_card: {executors}"
        (folder / "job.yaml").write_text(job)
        farm("run", folder / "job.yaml", "--results", folder)
        found = sorted(results(folder), key=lambda each: each["finished_at"])
    assert [each["status"] for each in found] == ["passed"] * count
    return found


def overlap(options: Options) -> Figure:
    count = 40 if options.quick else 300
    host_s = statistics.median(map(host_seconds, on_a_double(1, 0, 20)))
    serial, shared = (seconds_each(on_a_double(n, host_s, count)) for n in (1, 2))
    note = f"{shared * 1e3:.0f} ms a case against {serial * 1e3:.0f} ms"
    name = "Two executors on a card whose kernel waits, against one"
    return Figure(name, serial / shared, at_least=1.7, note=note)


def one_row(options: Options) -> Figure:
    with tempfile.TemporaryDirectory() as name:
        rows = write_rows(Path(name, "rows.csv"), add_rows(SMALL, 1))
        command = ["run", rows, "--device", options.device, "--results", name]
        ours = min(farm(*command).seconds for _ in range(3))
    torch = best_seconds(lambda: subprocess.run([sys.executable, "-c", "import torch"]), 3)
    note = f"{ours:.1f} s against {torch:.1f} s"
    return Figure("A one-row sweep, against importing torch", ours / torch, at_most=2, note=note)


def measure(options: Options) -> Iterator[Figure]:
    yield one_row(options)
    yield second_night(options)
    yield overlap(options)


if __name__ == "__main__":
    main(measure)
