"""`farm serve` on a large store: what a scrape costs, and how soon the dashboard answers."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import Figure, Options, best_seconds, main
from farm.store.layout import Store
from tests.support.browser import chromium
from tests.support.monitoring import get
from tests.support.stores import add_run, live_run, result


def measure(options: Options) -> Iterator[Figure]:
    cases, nights = (500, 5) if options.quick else (30_000, 30)
    rng = np.random.default_rng(0)
    rows = [
        result(f"Case{n}", op=f"Op{n % 85}", error_ratio=rng.random(), latency_us=10.0 + n)
        for n in range(cases)
    ]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        for _ in range(nights):
            noise = rng.normal(1, 0.01, cases).tolist()
            timed = zip(rows, noise, strict=True)
            add_run(store, [row | {"latency_us": row["latency_us"] * by} for row, by in timed])
        command = [sys.executable, "-m", "farm", "serve", "--port=0", f"--results={folder}"]
        with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = server.stderr.readline().split()[2]
                size = f"{nights} runs of {cases:,} results"
                yield from _scrapes(server, partial(get, f"{url}metrics"), store, rows, size)
                yield from _dashboard(url, cases)
            finally:
                server.terminate()


def _scrapes(
    server: psutil.Process, scrape: Callable[[], str], store: Store, rows: list[dict], size: str
) -> Iterator[Figure]:
    first = best_seconds(scrape, times=1)
    # The kernel's count of what the server read from files. Sockets are no part of it.
    before = server.io_counters().read_chars
    again = best_seconds(scrape, times=20)
    read = server.io_counters().read_chars - before
    note = f"{again * 1000:.1f} ms, and {first:.2f} s for the first; {size}"
    yield Figure("Scrapes when no run has changed: bytes read", read, " B", at_most=0, note=note)
    writer = live_run(store, rows[: len(rows) // 2], planned=len(rows))
    live = best_seconds(scrape, times=1)
    writer.finish("the benchmark has ended")
    name = "A scrape during a sweep, against the first"
    yield Figure(name, live / first, note=f"{live:.2f} s and {first:.2f} s")


def _dashboard(url: str, cases: int) -> Iterator[Figure]:
    start = time.perf_counter()
    megabytes = len(get(url)) / 1e6
    name = f"The dashboard of {cases:,} cases"
    yield Figure(
        f"{name}: making it", time.perf_counter() - start, " s", note=f"{megabytes:.1f} MB"
    )
    with chromium() as browser:

        def seconds_until(selector: str, view: str) -> float:
            start = time.perf_counter()
            browser.get(f"{url}#{view}")
            browser.find_element("css selector", selector)
            return time.perf_counter() - start

        yield Figure(f"{name}: opening it", seconds_until(".main-svg", ""), " s")
        last = f"Case{cases - 1}"
        searching = seconds_until(f"#rows [title={last}]", f"cases?q={last}")
        yield Figure(f"{name}: a search", searching, " s")
        link = browser.find_element("link text", last).get_attribute("href").partition("#")[2]
        yield Figure(f"{name}: a case's page", seconds_until("#view-case .main-svg", link), " s")


if __name__ == "__main__":
    main(measure)
