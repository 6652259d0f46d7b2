"""How the driver's time and memory grow with the number of rows. Every row really runs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Cost, Figure, Options, farm, main
from benchmarks.overhead import add_rows
from farm.store.layout import Store
from farm.store.reading import read_results
from tests.support.rows import write_rows


def sweep(rows: int, device: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        case_file = write_rows(Path(folder, "rows.csv"), add_rows((2, 8), rows))
        cost = farm("run", case_file, "--device", device, "--results", folder)
        store = Store(Path(folder))
        statuses = read_results(store, store.find(), ["status"])["status"]
    assert statuses.to_pylist() == ["passed"] * rows
    return cost


def measure(options: Options) -> Iterator[Figure]:
    rows = 1000 if options.quick else 30_000
    bare, few, many = (sweep(count, options.device) for count in (1, rows, 10 * rows))
    short, long = few.seconds - bare.seconds, many.seconds - bare.seconds
    note = f"{long:.1f} s against {short:.1f} s, each less {bare.seconds:.1f} s of start-up"
    yield Figure(f"{10 * rows:,} rows against {rows:,}", long / short, at_most=12, note=note)
    yield Figure(f"Driver's memory for {10 * rows:,} rows", many.peak_bytes / 1e9, " GB", at_most=1)
    rate = 10 * rows / (many.cpu_seconds - bare.cpu_seconds)
    yield Figure(
        "Results for each second of the driver's CPU time", rate, "/s", note="reading included"
    )


if __name__ == "__main__":
    main(measure)
