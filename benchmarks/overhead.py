"""What one more case costs through `farm run`, against a plain loop that does the least possible.

The cost of a case is the command's wall time less that of a one-row sweep, over the number of
further rows. So reading the file and closing the run are counted.
"""

import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.harness import Figure, Options, best_seconds, farm, main
from farm.store.layout import Store
from farm.store.reading import read_results
from tests.support.rows import add_row, write_rows

SMALL, LARGE, TIMED, HUGE = (16, 64), (2048, 4096), (256, 4096), (8192, 8192)
_ROUNDS = 3


def plain_case(shape: tuple[int, int], device: str) -> None:
    x, y = ((torch.rand(shape) * 10 - 5).half() for _ in range(2))
    total = (x.to(device) + y.to(device)).cpu()
    torch.testing.assert_close(total.float(), x.float() + y.float(), rtol=1e-3, atol=1e-3)


def plain_seconds(shape: tuple[int, int], device: str, cases: int) -> float:
    torch.set_num_threads(1)
    return best_seconds(lambda: [plain_case(shape, device) for _ in range(cases)], 3) / cases


def add_case(number: int, shape: tuple[int, int], params: dict | None = None, **cells: str) -> dict:
    """No two have the same id, parameters or inputs, so nothing can be remembered for them."""
    name, text = f"add{number}", ",".join(map(str, shape))
    return add_row(
        name, text, {"tag": name, **(params or {})}, DataGenType="random;random", **cells
    )


def add_rows(shape: tuple[int, int], count: int) -> list[dict]:
    return [add_case(number, shape) for number in range(count)]


def swept(rows: list[dict[str, str]], *flags: object) -> tuple[list[dict], float]:
    """The results in the order that they were stored, and the seconds that the command took."""
    with tempfile.TemporaryDirectory() as folder:
        cost = farm("run", write_rows(Path(folder, "rows.csv"), rows), "--results", folder, *flags)
        store = Store(Path(folder))
        results = read_results(store, store.find()).sort_by("finished_at").to_pylist()
    assert [result["status"] for result in results] == ["passed"] * len(rows), results[0]["reason"]
    return results, cost.seconds


def seconds_each(results: list[dict]) -> float:
    later = results[len(results) // 10 :]
    return (later[-1]["finished_at"] - later[0]["finished_at"]).total_seconds() / (len(later) - 1)


def func_case(options: Options, shape: tuple[int, int], count: int, target: float) -> Figure:
    """The two sides take turns, and the round with the median ratio is reported."""
    rounds = []
    for _ in range(1 if options.quick else _ROUNDS):
        plain = plain_seconds(shape, options.device, max(count // 40, 2))
        flags = ("--device", options.device, "--workers", 1)
        start_up, whole = (swept(add_rows(shape, rows), *flags)[1] for rows in (1, count + 1))
        ours = (whole - start_up) / count
        rounds.append((ours / plain, ours, plain, start_up))
    ratio, ours, plain, rest = statistics.median_low(rounds)
    note = f"{ours * 1e3:.3g} ms against {plain * 1e3:.3g} ms; start-up {rest:.1f} s"
    name = f"One more {shape[0]}x{shape[1]} func case, against the plain loop"
    return Figure(name, ratio, at_most=target, note=note)


def observed(
    shapes: list[tuple[int, int]], device: str, **cells: str
) -> tuple[list[dict], list[dict]]:
    """The results of a case of each shape, and what the observer noted as each began."""
    with tempfile.NamedTemporaryFile("r") as notes:
        rows = [
            add_case(n, shape, {"notes": notes.name}, **cells) for n, shape in enumerate(shapes)
        ]
        plugin = ["--plugin", Path(__file__).with_name("observer.py"), "--provider", "observer"]
        results, _ = swept(rows, "--device", device, "--workers", 1, *plugin)
        return results, list(map(json.loads, notes))


def perf_case(options: Options) -> Figure:
    count = 6 if options.quick else 25
    results, notes = observed([TIMED] * count, options.device, TestType="Performance")
    calls = notes[-1]["calls"]
    ready = [result for result in results[1:] if result["case_name"] in calls]
    kernel = statistics.mean(calls[each["case_name"]] * each["latency_us"] / 1e6 for each in ready)
    whole = statistics.mean(each["duration_s"] for each in ready)
    note = f"{whole * 1e3:.0f} ms a case, {kernel * 1e3:.0f} ms of it in the kernel"
    return Figure(
        "A 256x4096 perf case, against its kernel's time", whole / kernel, at_most=3, note=note
    )


def two_workers(options: Options) -> Figure:
    rows = add_rows(LARGE, 40 if options.quick else 300)
    one, two = (
        seconds_each(swept(rows, "--device", options.device, "--workers", workers)[0])
        for workers in (1, 2)
    )
    note = f"{one * 1e3:.1f} ms a case against {two * 1e3:.1f} ms"
    return Figure("Two workers against one, on large cases", one / two, at_least=1.7, note=note)


def memory(options: Options) -> Figure:
    """An executor's peak resident size after one large case, less that after a tiny one."""
    shape = LARGE if options.quick else HUGE
    before, after = (
        observed([first, (1, 1)], options.device)[1][-1]["peak_bytes"] for first in (SMALL, shape)
    )
    tensors = 3 * 2 * shape[0] * shape[1]
    note = f"{(after - before) >> 20} MiB for {tensors >> 20} MiB of tensors"
    name = "Executor's extra memory, against a large case's tensors"
    return Figure(name, (after - before) / tensors, at_most=4, note=note)


def measure(options: Options) -> Iterator[Figure]:
    yield func_case(options, SMALL, 3000 if options.quick else 15_000, 5)
    yield func_case(options, LARGE, 40 if options.quick else 160, 0.2)
    yield perf_case(options)
    yield two_workers(options)
    yield memory(options)


if __name__ == "__main__":
    main(measure)
