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
IRREGULAR_RUNS = 70
MARGIN = 5
"""A detection this near a step is a hit."""

_FIRST_RUN = datetime(1990, 1, 1, tzinfo=timezone.utc)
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


@dataclass(frozen=True)
class Irregular:
    """A series with no single level and no change."""

    values: np.ndarray
    upper: float
    """Its upper level, or its 90th percentile, over its lower level."""


def two_level(rng: np.random.Generator) -> Irregular:
    """Each run is 10-50% slower by the toss of a coin, which shows slow 10-50% of the time."""
    return _at_two_levels(rng, rng.random(IRREGULAR_RUNS) < rng.uniform(0.1, 0.5))


def spells(rng: np.random.Generator) -> Irregular:
    """It stays at each of two levels for a random time, which is 3 to 8 runs on average."""
    switches = rng.random(IRREGULAR_RUNS) < 1 / rng.uniform(3, 8)
    return _at_two_levels(rng, (np.cumsum(switches) + rng.integers(2)) % 2 == 1)


def pareto(rng: np.random.Generator) -> Irregular:
    """Each run is slower by a Pareto share, with a shape of 1.5-3 and a scale of 3-15%."""
    shape, scale = rng.uniform(1.5, 3), rng.uniform(0.03, 0.15)
    factors = 1 + scale * rng.pareto(shape, IRREGULAR_RUNS)
    return Irregular(_with_jitter(rng, factors), 1 + scale * (10 ** (1 / shape) - 1))


IRREGULAR = {"two-level": two_level, "spell": spells, "Pareto": pareto}


def _at_two_levels(rng: np.random.Generator, slow: np.ndarray) -> Irregular:
    upper = rng.uniform(1.1, 1.5)
    return Irregular(_with_jitter(rng, np.where(slow, upper, 1)), upper)


def _with_jitter(rng: np.random.Generator, factors: np.ndarray) -> np.ndarray:
    jitter = rng.normal(1, rng.uniform(0.005, 0.02), len(factors))
    return 10 ** rng.uniform(1, 4) * factors * jitter


def cleared(rng: np.random.Generator, series: Irregular) -> np.ndarray:
    """In the last six runs, the lower level lies 10-40% above what was the upper level."""
    values = series.values.copy()
    values[-6:] *= series.upper * rng.uniform(1.1, 1.4)
    return values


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


def by_farm(series: Sequence[Series], *, only_open: bool = False) -> list[list[int]]:
    """Returns where `farm import` and `farm regressions` say that each series changed."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "series.csv")
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["started_at", "case_name", "op", "soc", "latency_us"])
            for name, each in enumerate(series):
                for run, value in enumerate(each.values):
                    writer.writerow([_FIRST_RUN + timedelta(days=run), name, "Op", "910B", value])
        _farm("import", path, "--results", folder)
        changes = _farm("regressions", *([] if only_open else ["--all"]), "--results", folder)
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
