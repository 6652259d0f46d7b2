"""What the benchmarks share: options, figures, and timing the real command."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    device: str = "cpu"
    quick: bool = False
    """Small sizes, to see that a benchmark works. Its figures mean little."""


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    unit: str = "x"
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""
    """The measurements behind the value."""

    def __str__(self) -> str:
        target, met = "", None
        if self.at_most is not None:
            target, met = f"<= {self.at_most:g}{self.unit}", self.value <= self.at_most
        elif self.at_least is not None:
            target, met = f">= {self.at_least:g}{self.unit}", self.value >= self.at_least
        verdict = {True: "met", False: "MISSED", None: ""}[met]
        value = f"{self.value:.3g}" if self.value < 1000 else f"{self.value:.0f}"
        return f"{self.measure:<62} {value + self.unit:>10} {target:>10} {verdict:<6} {self.note}"


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """These two are of the command's own process."""


# The process reports on itself, since `ru_maxrss` would include the memory of its parent.
_COMMAND = """
import sys, time
from farm.cli import main
try:
    main()
finally:
    peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
    print(time.process_time(), peak, file=sys.stderr)
"""


def farm(*args: object) -> Cost:
    """Runs the real command, whose exit status may be 0 or 1."""
    command = [sys.executable, "-c", _COMMAND, *map(str, args)]
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - start
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise RuntimeError(f"farm {args} failed:\n{done.stderr}")
    cpu_seconds, peak_kib = done.stderr.split()[-2:]
    return Cost(seconds, float(cpu_seconds), int(peak_kib) << 10)


def best_seconds(work: Callable[[], object], times: int = 5) -> float:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


Benchmark = Callable[[Options], Iterable[Figure]]


def parser() -> argparse.ArgumentParser:
    command = argparse.ArgumentParser()
    command.add_argument("--device", default="cpu")
    command.add_argument("--quick", action="store_true")
    return command


def report(measure: Benchmark, arguments: argparse.Namespace) -> None:
    for figure in measure(Options(arguments.device, arguments.quick)):
        print(figure, flush=True)


def main(*benchmarks: Benchmark) -> None:
    arguments = parser().parse_args()
    for measure in benchmarks:
        report(measure, arguments)
