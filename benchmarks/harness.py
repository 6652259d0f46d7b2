"""What the benchmarks share: options, figures, and timing the real command."""

import argparse
import os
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
    peak_bytes: int
    """Of the largest process."""


def farm(*args: object) -> Cost:
    """Runs the real command, whose exit status may be 0 or 1."""
    command = [sys.executable, "-m", "farm", *map(str, args)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1) or b"Traceback" in errors:
        raise RuntimeError(f"{command} failed:\n{errors.decode()}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss << 10)


def best_seconds(work: Callable[[], object], times: int = 5) -> float:
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main(*benchmarks: Callable[[Options], Iterable[Figure]]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--quick", action="store_true")
    options = Options(**vars(parser.parse_args()))
    for measure in benchmarks:
        for figure in measure(options):
            print(figure, flush=True)
