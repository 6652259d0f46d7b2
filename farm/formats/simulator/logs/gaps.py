"""Dependency gaps on A5: from a producer's issue to that of the instruction that reads it."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from farm.formats.simulator.logs.histogram import Histogram
from farm.formats.simulator.logs.instructions import Instruction, InstructionLog

_REGISTER = re.compile(r"\b([VP])([a-z])\d?\[(\d{1,3})\]", re.ASCII)
"""A vector or predicate register, and its role: `d` for the destination."""
_WORD = re.compile(r"0x([0-9a-fA-F]{8})")
_STORES, _ARITHMETIC = "RVECST", "RVECEX"

_WINDOW = 1 << 14
"""The core's queues let an instruction overtake far fewer lines than this."""


class Dependency(NamedTuple):
    producer: Instruction
    consumer: Instruction

    @property
    def issue_gap(self) -> int:
        return self.consumer.cycle - self.producer.cycle


def dependencies(issues: InstructionLog) -> Iterator[Dependency]:
    """A register's producer is the nearest lower id, in the same kernel, that writes it."""
    numbered = (line for line in issues if line.id is not None and "[" in line.operands)
    for _, kernel in groupby(numbered, key=lambda _: issues.kernels):
        writers: dict[str, Instruction] = {}
        for line in _in_program_order(kernel):
            read, written = _registers(line)
            for producer in dict.fromkeys(writers[name] for name in read if name in writers):
                yield Dependency(producer, line)
            writers.update(dict.fromkeys(written, line))


def summarise(logs: Iterable[InstructionLog]) -> list[dict[str, Any]]:
    gaps: dict[tuple[str, str], Histogram] = defaultdict(Histogram)
    for log in logs:
        for each in dependencies(log):
            gaps[each.producer.mnemonic, each.consumer.mnemonic].add(each.issue_gap)
    return [
        {
            "producer": producer,
            "consumer": consumer,
            "count": seen.count,
            "median_issue_gap": seen.median,
            "min_issue_gap": seen.least,
            "max_issue_gap": seen.most,
        }
        for (producer, consumer), seen in sorted(gaps.items())
    ]


def _in_program_order(lines: Iterable[Instruction]) -> Iterator[Instruction]:
    waiting: list[tuple[int | None, Instruction]] = []
    for line in lines:
        heapq.heappush(waiting, (line.id, line))
        if len(waiting) > _WINDOW:
            yield heapq.heappop(waiting)[1]
    yield from (line for _, line in sorted(waiting))


def _registers(line: Instruction) -> tuple[list[str], list[str]]:
    """Returns the registers that are read, and those that are written. A store reads its `Vd`."""
    read: list[str] = []
    written: list[str] = []
    for bank, role, number in _REGISTER.findall(line.operands):
        (written if role == "d" and line.pipe != _STORES else read).append(bank + number)
    if line.pipe == _ARITHMETIC and read and not written and (word := _WORD.match(line.binary)):
        # The lines of RV_VMULSCVT leave out Vd. Bits 25 to 29 hold it, as for the others.
        written.append(f"V{int(word[1], 16) >> 25 & 31}")
    return read, written
