"""Seeded latency series with known steps, and scoring what a detector finds in them."""

import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

RUNS = 100
MARGIN = 5
"""A detection this near a step is a hit."""

_FIRST_RUN = datetime(2020, 1, 1, tzinfo=timezone.utc)
_ROOT = Path(__file__).parents[1]

Points = Sequence[int]


@dataclass(frozen=True)
class Series:
    values: list[float]
    steps: list[int]
    """The first run at each new level."""


def noisy(rng: np.random.Generator, steps: Mapping[int, float], runs: int = RUNS) -> Series:
    """1-5% of noise, and 2% of points that spike by 1.2-2x. `steps` gives each one's factor."""
    values = np.full(runs, 10 ** rng.uniform(1, 4))
    for at, factor in steps.items():
        values[at:] *= factor
    values *= 1 + rng.normal(0, rng.uniform(0.01, 0.05), runs)
    values *= np.where(rng.random(runs) < 0.02, rng.uniform(1.2, 2, runs), 1)
    return Series(values.tolist(), sorted(steps))


def flat(rng: np.random.Generator) -> Series:
    return noisy(rng, {})


def stepped(rng: np.random.Generator) -> Series:
    """One step of 5-30%, either way, at least ten runs from each end."""
    factor = (1 + rng.uniform(0.05, 0.3)) ** rng.choice([-1, 1])
    return noisy(rng, {int(rng.integers(10, RUNS - 10)): factor})


def fresh(rng: np.random.Generator) -> Series:
    """It ends with the third run of a 20% slowdown."""
    return noisy(rng, {RUNS - 3: 1.2})


def hits(steps: Points, found: Points) -> int:
    """Each detection counts for at most one step."""
    left = sorted(found)
    for step in steps:
        if near := [at for at in left if abs(at - step) <= MARGIN]:
            left.remove(near[0])
    return len(found) - len(left)


def f1(series: Sequence[Series], found: Sequence[Points]) -> float:
    right = sum(hits(each.steps, points) for each, points in zip(series, found, strict=True))
    return 2 * right / (sum(len(each.steps) for each in series) + sum(map(len, found)))


def by_farm(series: Sequence[Series]) -> list[list[int]]:
    """Through `farm import` and `farm regressions --all`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "series.csv")
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["started_at", "case_name", "op", "soc", "latency_us"])
            for name, each in enumerate(series):
                for run, value in enumerate(each.values):
                    writer.writerow([_FIRST_RUN + timedelta(days=run), name, "Op", "910B", value])
        _farm("import", path, "--results", folder)
        changes = _farm("regressions", "--all", "--results", folder)
    found: list[list[int]] = [[] for _ in series]
    for change in changes:
        since = datetime.fromisoformat(change["started_at"]) - _FIRST_RUN
        found[int(change["case_name"])].append(since.days)
    return found


def _farm(*args: object) -> list[dict]:
    command = [sys.executable, "-m", "farm", *map(str, args), "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def peers_python() -> Path | None:
    """The interpreter that has Otava and asv, whose pins clash with ours."""
    path = Path(os.environ.get("FARM_PEERS_PYTHON", _ROOT / ".venv-peers" / "bin" / "python"))
    if not path.exists():
        print(f"{path} is absent, so Otava and asv are left out", file=sys.stderr)
    return path if path.exists() else None


def by_peer(python: Path, peer: str, series: Sequence[Series]) -> tuple[list[list[int]], float]:
    """What it finds, and its seconds without start-up."""
    command = [python, "-I", Path(__file__).with_name("peers.py"), peer]
    values = json.dumps([each.values for each in series])
    found, seconds = json.loads(subprocess.check_output(command, input=values, text=True))
    return found, seconds
