"""How well latency changes are found: the farm, Otava and asv on the same series."""

import csv
import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import series as s
from benchmarks.harness import Figure, Options, main

Detector = Callable[[Sequence[s.Series]], list[list[int]]]

_DATA = Path(os.environ.get("FARM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def measure(options: Options) -> Iterator[Figure]:
    detectors: dict[str, Detector] = {"farm": s.by_farm}
    if python := s.peers_python():
        for peer in ("Otava", "asv"):
            detectors[peer] = lambda series, peer=peer: s.by_peer(python, peer, series)[0]
    yield from _seeded(detectors, 50 if options.quick else 1000)
    yield from _irregular(20 if options.quick else 1000)
    if (_DATA / "trends").is_dir():
        yield from _public(detectors, _DATA / "trends", longest=200 if options.quick else None)
    else:
        print(f"{_DATA / 'trends'} is absent, so the public series are left out", file=sys.stderr)


def _seeded(detectors: dict[str, Detector], count: int) -> Iterator[Figure]:
    seed = int(os.environ.get("FARM_BENCH_SEED", 0))
    rng = np.random.default_rng(seed)
    series = [make(rng) for make in (s.flat, s.stepped, s.fresh) for _ in range(count)]
    note = f"{count} series of each kind, seed {seed}"
    for name, detect in detectors.items():
        found = detect(series)
        f1 = s.f1(series[: 2 * count], found[: 2 * count])
        alarms = 1000 * sum(map(bool, found[:count])) / count
        early = sum(map(s.hits, (each.steps for each in series[-count:]), found[-count:])) / count
        targets = (0.97, 5, 95) if name == "farm" else (None, None, None)
        yield Figure(f"{name}: F1 on flat and stepped series", f1, "", None, targets[0], note)
        yield Figure(f"{name}: flat series of 1,000 that alarm", alarms, "", at_most=targets[1])
        yield Figure(
            f"{name}: 20% steps found by their third run", 100 * early, "%", None, targets[2]
        )


def _irregular(count: int) -> Iterator[Figure]:
    seed = int(os.environ.get("FARM_BENCH_SEED", 0))
    rng = np.random.default_rng(seed)
    kinds = {name: [make(rng) for _ in range(count)] for name, make in s.IRREGULAR.items()}
    made = [each for of_kind in kinds.values() for each in of_kind]
    values = [each.values for each in made] + [s.cleared(rng, each) for each in made]
    found = s.by_farm([s.Series(each.tolist(), []) for each in values], only_open=True)
    alarms, steps = 100 * np.reshape(list(map(bool, found)), (2, len(kinds), count)).mean(axis=2)
    for name, shares, targets in [
        ("flat irregular series that are open after 70 runs", alarms, (1, None)),
        ("steps out of irregular noise that are found in six runs", steps, (None, 95)),
    ]:
        note = ", ".join(f"{kind} {share:.1f}%" for kind, share in zip(kinds, shares, strict=True))
        yield Figure(f"farm: {name}", float(shares.mean()), "%", *targets, f"{note}; seed {seed}")


def _public(detectors: dict[str, Detector], folder: Path, longest: int | None) -> Iterator[Figure]:
    labels = json.loads((folder / "labels.json").read_text())
    values = defaultdict(list)
    with (folder / "series.csv").open() as file:
        for row in csv.DictReader(file):
            values[row["series"]].append(float(row["value"]))
    for group in ("perf", "general"):
        series = [
            s.Series(_positive(values[name]), label["change_points"])
            for name, label in labels.items()
            if label["group"] == group and len(values[name]) <= (longest or sys.maxsize)
        ]
        labelled = sum(len(each.steps) for each in series)
        for name, detect in detectors.items():
            found = detect(series)
            right = sum(map(s.hits, (each.steps for each in series), found))
            note = f"{right} of {labelled} labels, {sum(map(len, found)) - right} other detections"
            yield Figure(
                f"{name}: F1 on the public {group} series", s.f1(series, found), "", note=note
            )


def _positive(values: list[float]) -> list[float]:
    """A latency is above zero, and some general series are not. Those are raised, for all alike."""
    low, high = min(values), max(values)
    return values if low > 0 else [value - low + (high - low) for value in values]


if __name__ == "__main__":
    main(measure)
