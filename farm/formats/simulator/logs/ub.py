"""Replaying the write log of the Unified Buffer (UB), to see what a region held."""

import re
from dataclasses import dataclass
from pathlib import Path

from farm.errors import FarmError
from farm.formats.simulator.logs.lines import Log

REGION_BYTES = 16 << 20
"""The most that can be asked for. A UB is a few hundred KiB."""

_HEADER = re.compile(r"\s*(?:\[info\]\s*)?\[(\d{1,18})\]", re.ASCII)
_CELL = re.compile(r"Address\s+(?:0x)?([0-9a-f]{1,16})\s*=\s*\[((?:[0-9a-f]{2}){1,64})\]", re.I)
_CELL_BEGINNING = re.compile("Address", re.I)


@dataclass(frozen=True)
class Region:
    address: int
    data: bytearray
    written: bytearray
    """This holds 1 for each byte that a write reached."""


def find_write_log(path: Path) -> Log:
    """`path` is the log, or a folder in which one unit wrote to its UB."""
    found = [path]
    if path.is_dir():
        found = sorted(log for log in path.rglob("*ub.wr_log*") if log.stat().st_size)
    if not found:
        raise FarmError(f"{path}: no ub.wr_log.dump with anything in it")
    if len(found) > 1:
        raise FarmError(f"{path}: {len(found)} UB write logs; name one, such as {found[0]}")
    return Log(found[0])


def replay(log: Log, address: int, size: int, until: int | None = None) -> Region:
    """The last write wins. Writes after cycle `until` are left out."""
    if not 0 < size <= REGION_BYTES:
        raise FarmError(f"a region holds from 1 byte to {REGION_BYTES >> 20} MiB, not {size} bytes")
    region = Region(address, bytearray(size), bytearray(size))
    cycle = 0
    for number, line in log.lines():
        if header := _HEADER.match(line):
            cycle = int(header[1])
        cells = _CELL.findall(line)
        if len(cells) < len(_CELL_BEGINNING.findall(line)):
            log.pass_over(number, cut=True)
        elif not (header or cells) and line.strip() not in ("", "[info]"):
            log.pass_over(number, cut=not line.endswith("\n"))
        if until is None or cycle <= until:
            for start, digits in cells:
                _write(region, int(start, 16) - address, digits)
    return region


def _write(region: Region, offset: int, digits: str) -> None:
    """A cell shows a word's value, whose lowest byte comes first in memory."""
    start, end = max(offset, 0), min(offset + len(digits) // 2, len(region.data))
    if start < end:
        region.data[start:end] = bytes.fromhex(digits)[::-1][start - offset : end - offset]
        region.written[start:end] = b"\1" * (end - start)
