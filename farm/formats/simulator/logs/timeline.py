"""The instructions as a Chrome trace, which Perfetto opens. One cycle is drawn as 1 ns."""

import heapq
import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from farm.errors import FarmError
from farm.files.atomic import replacing
from farm.formats.simulator.logs.instructions import Unit
from farm.formats.simulator.logs.pairing import Span, spans

MOST_SLICES = 400_000
"""This limit applies to each unit."""


def write_timeline(units: Sequence[Unit], path: Path, first: int, last: int | None) -> int:
    """Writes the instructions in flight between two cycles, and returns how many they were."""
    slices = 0
    with replacing(path) as draft, draft.open("w") as file:
        file.write('{"displayTimeUnit": "ns", "traceEvents": [')
        separator = "\n"
        for process, unit in enumerate(units, 1):
            for event in _events(unit.name, process, _in_window(unit, first, last)):
                file.write(separator + json.dumps(event))
                separator, slices = ",\n", slices + (event["ph"] == "X")
        file.write("\n]}\n")
    return slices


def _in_window(unit: Unit, first: int, last: int | None) -> list[Span]:
    kept = []
    for span in spans(unit):
        start, end = _ends(span)
        if end >= first and (last is None or start <= last):
            kept.append(span)
        if len(kept) > MOST_SLICES:
            raise FarmError(
                f"{unit.name}: more than {MOST_SLICES:,} instructions; narrow with --from and --to"
            )
    return kept


def _ends(span: Span) -> tuple[int, int]:
    """A line with no partner has no length."""
    cycles = [cycle for cycle in (span.issue, span.completion) if cycle is not None]
    return cycles[0], cycles[-1]


def _events(unit: str, process: int, kept: list[Span]) -> Iterator[dict[str, Any]]:
    """Slices of one thread must not overlap, so a pipe gets as many threads as it needs."""
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": unit}}
    kept.sort(key=lambda span: (span.form.pipe, _ends(span)[0]))
    thread_ids = iter(range(process * 1_000_000, (process + 1) * 1_000_000))
    for pipe, in_pipe in groupby(kept, key=lambda span: span.form.pipe):
        busy_until: list[tuple[int, int]] = []
        idle: list[int] = []
        for span in in_pipe:
            start, end = _ends(span)
            while busy_until and busy_until[0][0] < start:
                heapq.heappush(idle, heapq.heappop(busy_until)[1])
            place = {"pid": process, "tid": idle[0] if idle else next(thread_ids)}
            if idle:
                heapq.heappop(idle)
            else:
                yield {"ph": "M", "name": "thread_name", **place, "args": {"name": pipe}}
            heapq.heappush(busy_until, (end, place["tid"]))
            yield _slice(span) | place


def _slice(span: Span) -> dict[str, Any]:
    start, end = _ends(span)
    return {
        "ph": "X",
        "name": span.form.mnemonic,
        "cat": span.form.pipe,
        "ts": start / 1000,
        "dur": (end - start) / 1000,
        "args": {
            "id": span.id,
            "pc": f"{span.pc:#x}",
            "dtype": span.form.dtype,
            "issue": span.issue,
            "completion": span.completion,
        },
    }
