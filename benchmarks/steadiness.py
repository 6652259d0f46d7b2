"""Whether this machine's timings raise false alarms, and how small a slowdown they can confirm."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, Options, farm, main
from benchmarks.overhead import TIMED, add_case
from tests.support.rows import write_rows

_CASES = 12
_PLANTED = 2
"""How many of the cases are slowed. When all slow down a little, the host is taken to be busy."""
_SLOWDOWNS = (2.0, 1.5, 1.3, 1.2, 1.1, 1.05)


def sweep(folder: Path, store: Path, device: str, slowdown: float = 1) -> set[str]:
    """Returns the names of the cases with an open latency regression."""
    os.environ["SLOWDOWN"] = str(slowdown)
    plugin = ["--plugin", Path(__file__).with_name("slowed.py"), "--provider", "slowed"]
    farm("run", folder / "rows.csv", *plugin, "--device", device, "--results", store)
    command = [sys.executable, "-m", "farm", "regressions", "--format", "json", "--results", store]
    found = json.loads(subprocess.run(command, capture_output=True).stdout)
    return {change["case_name"] for change in found if change["kind"] == "latency"}


def measure(options: Options) -> Iterator[Figure]:
    sweeps = 4 if options.quick else 10
    rows = [
        add_case(n, (TIMED[0] >> n % 3, TIMED[1]), {"slowed": n < _PLANTED}, TestType="Performance")
        for n in range(_CASES)
    ]
    planted = {row["CaseName"] for row in rows[:_PLANTED]}
    with tempfile.TemporaryDirectory() as name:
        folder, history = Path(name), Path(name, "history")
        write_rows(folder / "rows.csv", rows)
        alarms = sum(len(sweep(folder, history, options.device)) for _ in range(sweeps))
        name = f"Latency regressions in {sweeps} unchanged sweeps of {_CASES} cases"
        yield Figure(name, alarms, "", at_most=0)

        smallest = float("inf")
        for slowdown in _SLOWDOWNS[: 1 if options.quick else None]:
            copy = shutil.copytree(history, folder / str(slowdown))
            if not planted <= sweep(folder, copy, options.device, slowdown):
                break
            smallest = slowdown
        note = f"tried: {', '.join(map(str, _SLOWDOWNS))}"
        yield Figure(
            "Smallest planted slowdown confirmed in the next sweep", smallest, at_most=2, note=note
        )


if __name__ == "__main__":
    main(measure)
