"""Whether the measured peaks are those that plain kernels reach."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, Options, farm, main
from farm.store.layout import Store
from farm.store.peaks import read_peaks
from tests.support.rows import add_row, row, write_rows
from tests.support.sweeps import by_name, results


def measure(options: Options) -> Iterator[Figure]:
    side, perf = (1024 if options.quick else 4096), {"TestType": "Performance"}
    square = f"{side // 4},{side // 4}" if options.device == "cpu" else f"{side},{side}"
    rows = [
        add_row("add", f"{side},{side}", **perf),
        row("Linear", {"hasBias": False}, f"{square};{square}", **perf),
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = write_rows(folder / "rows.csv", rows)
        farm("run", cases, "--device", options.device, "--workers", 1, "--results", folder)
        stored = by_name(results(folder))
        [measured] = read_peaks(Store(folder)).values()
    for case, bound in (("add", "memory"), ("Linear", "compute")):
        result = stored[case]
        # A case with the wrong bound has no share of that peak.
        share = result["roofline_share"] if result["bound"] == bound else 0
        note = f"{result['latency_us']:,.0f} us{', disturbed' * result['disturbed']}"
        name = f"A large {case}: share of the {bound} peak"
        yield Figure(name, share, "", at_least=0.5, note=note)
        yield Figure("The same", share, "", at_most=1.1, note=str(measured.peaks))


if __name__ == "__main__":
    main(measure)
