"""The tables that `npu-smi` prints. Their columns differ between chips and driver releases."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from farm.devices.base import Card
from farm.devices.tools import ask, integer, number
from farm.errors import FarmError
from farm.socs import Soc

Place = tuple[int, int]
"""A board's number and a chip's number on it. Neither is the id that programs use."""

_Row = list[list[str]]
"""The words of each cell."""


def list_cards() -> list[Card]:
    table, mapping = ask("npu-smi", "info"), ""
    with suppress(FarmError):
        mapping = ask("npu-smi", "info", "-m")
    return parse_info(table, parse_mapping(mapping))


def parse_info(text: str, logic_ids: Mapping[Place, int] | None = None) -> list[Card]:
    """Unless `logic_ids` has every chip, they count from 0 in the order listed, as drivers do."""
    chip_table, _, process_table = text.partition("Process id")
    chips = dict(_chips(_rows(chip_table)))
    if not logic_ids or not chips.keys() <= logic_ids.keys():
        logic_ids = {place: position for position, place in enumerate(chips)}
    pids = defaultdict(list)
    for owner, process, *_ in _rows(process_table):
        if (place := _place(owner, owner[1:])) and (pid := integer("".join(process))):
            pids[place].append(pid)
    banner = re.search(r"Version:[ \t]*([\w.]+)", chip_table)
    return [
        _card(logic_ids[place], upper, lower, tuple(pids[place]), banner[1] if banner else None)
        for place, (upper, lower) in chips.items()
    ]


def parse_mapping(text: str) -> dict[Place, int]:
    """Reads the output of `npu-smi info -m`, whose `Mcu` rows have no logic id."""
    header, *lines = text.replace("|", " ").strip().splitlines() or [""]
    columns = re.findall(r"\w+(?: Logic)?[ -]ID", header)
    logic_ids = {}
    for line in lines:
        row = dict(zip(columns, map(integer, line.split()), strict=False))
        board, chip, logic = row.get("NPU ID"), row.get("Chip ID", 0), row.get("Chip Logic ID")
        if board is not None and chip is not None and logic is not None:
            logic_ids[board, chip] = logic
    return logic_ids


def _rows(text: str) -> list[_Row]:
    rows = ([cell.split() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    return [row for row in rows if len(row) >= 3]


def _chips(rows: list[_Row]) -> Iterator[tuple[Place, tuple[_Row, _Row]]]:
    """A chip takes two rows. The lower has the memory, and the bus id in place of the health."""
    index = 0
    while index + 1 < len(rows):
        upper, lower = rows[index : index + 2]
        label = _label(upper)
        place = _place(label, _label(lower))
        if place and len(label) > 1 and not label[1].isdigit() and len(lower) == len(upper):
            yield place, (upper, lower)
            index += 1
        index += 1


def _label(row: _Row) -> list[str]:
    """Returns what stands left of the health, in one cell or in two."""
    return [word for cell in row[:-2] for word in cell]


def _place(board_words: list[str], chip_words: list[str]) -> Place | None:
    board = integer(board_words[0]) if board_words else None
    chip = integer(chip_words[0]) if chip_words else 0
    return None if board is None or chip is None else (board, chip)


def _card(
    logic_id: int, upper: _Row, lower: _Row, pids: tuple[int, ...], driver: str | None
) -> Card:
    name = "Ascend" + "".join(_label(upper)[1:]).removeprefix("Ascend")
    used, total = (re.findall(r"(\d+) ?/ ?(\d+)", " ".join(lower[-1])) or [("", "")])[-1]
    return Card(
        id=logic_id,
        name=name,
        soc=_soc(name),
        health=" ".join(upper[-2]) or None,
        temperature_c=number("".join(upper[-1][1:2])),
        load_percent=number("".join(lower[-1][:1])),
        memory_used_mb=integer(used),
        memory_total_mb=integer(total),
        pids=pids,
        driver=driver,
    )


def _soc(name: str) -> Soc | None:
    try:
        return Soc.of_chip("Ascend910_93" if name == "Ascend910" else name)  # So it calls an A3.
    except FarmError:
        return None
