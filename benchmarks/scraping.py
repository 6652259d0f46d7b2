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
import pyarrow as pa

from benchmarks.harness import Figure, Options, best_seconds, main
from benchmarks.large_store import add_night, columns_of_cases
from farm.reporting.addresses import Addresses
from farm.store.layout import Store
from tests.support.browser import chromium
from tests.support.monitoring import eventually, get
from tests.support.stores import live_run


def measure(options: Options) -> Iterator[Figure]:
    cases, nights = (500, 30) if options.quick else (30_000, 365)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        rows = fill(store, cases, nights)
        command = [sys.executable, "-m", "farm", "serve", "--port=0", f"--results={folder}"]
        with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = server.stderr.readline().split()[2]
                size = f"{nights} runs of {cases:,} results"
                yield from _pages(server, Addresses(url), store, size)
                yield from _scrapes(server, partial(get, f"{url}metrics"), store, rows)
                status = Path(f"/proc/{server.pid}/status").read_text()
                peak_kib = int(status.split("VmHWM:")[1].split()[0])
                yield Figure("The server's memory at its highest", peak_kib * 1024 / 1e9, " GB")
            finally:
                server.terminate()


def fill(store: Store, cases: int, nights: int) -> list[dict]:
    """One case in 100 slows down, on a night of its own. Returns the rows of a night."""
    rng = np.random.default_rng(0)
    columns = columns_of_cases(rng, cases)
    columns |= {"bound": ["memory"] * cases, "bytes_moved": [1 << 20] * cases}
    usual = rng.lognormal(4, 1, cases)
    limits = usual * rng.uniform(0.1, 0.9, cases)
    slow_from = np.where(rng.random(cases) < 0.01, rng.integers(15, nights - 5, cases), nights)
    for night in range(nights):
        latencies = usual * rng.normal(1, 0.01, cases) * np.where(night >= slow_from, 1.3, 1)
        add_night(store, night, columns | {"roofline_share": limits / latencies}, latencies)
    return pa.table(columns | {"latency_us": latencies}).to_pylist()


def _pages(server: psutil.Process, at: Addresses, store: Store, size: str) -> Iterator[Figure]:
    start = time.perf_counter()

    def is_searched() -> bool:
        time.sleep(2)
        return "being searched" not in get(at.runs("default"))

    get(at.track("default"))
    yield Figure("The first page after a start", time.perf_counter() - start, " s", note=size)
    eventually(is_searched, seconds=900)
    note = f"{sum(server.cpu_times()[:2]):.0f} s of the server's CPU time"
    yield Figure(
        "The history has been searched after", time.perf_counter() - start, " s", note=note
    )
    with chromium() as browser:
        browser.implicitly_wait(120)

        def opening(name: str, address: str, selector: str) -> Figure:
            start, used = time.perf_counter(), sum(server.cpu_times()[:2])
            browser.get(address)
            browser.find_element("css selector", selector)
            note = f"{sum(server.cpu_times()[:2]) - used:.1f} s of the server's CPU time"
            return Figure(f"In Chromium: {name}", time.perf_counter() - start, " s", note=note)

        def link(selector: str) -> str:
            return browser.find_element("css selector", selector).get_attribute("href")

        yield opening("the overview, with its charts", at.track("default"), "#trends .main-svg")
        group = link("#broken .aside")
        yield opening("a search", at.cases("default", q="Case499"), "#rows .name")
        yield opening("a result, with its charts", link("#rows .name a"), ".main-svg")
        yield opening("a group of regressions", group, "#rows .name")
        yield opening("the list of runs", at.runs("default"), "#runs td")
        oldest = at.run("default", store.runs()[0].run_id)
        yield opening("the oldest run, with its chart", oldest, ".main-svg")


def _scrapes(
    server: psutil.Process, scrape: Callable[[], str], store: Store, rows: list[dict]
) -> Iterator[Figure]:
    first = best_seconds(scrape, times=1)
    # The kernel's count of what the server read from files. Sockets are no part of it.
    before = server.io_counters().read_chars
    again = best_seconds(scrape, times=20)
    read = server.io_counters().read_chars - before
    note = f"{again * 1000:.1f} ms, and {first:.2f} s for the first"
    yield Figure("Scrapes when no run has changed: bytes read", read, " B", at_most=0, note=note)
    writer = live_run(store, rows[: len(rows) // 2], planned=len(rows))
    live = best_seconds(scrape, times=1)
    writer.finish("the benchmark has ended")
    yield Figure("A scrape during a sweep", live, " s")


if __name__ == "__main__":
    main(measure)
