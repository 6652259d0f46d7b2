"""The table of the latencies that each chip's instructions should have."""

import re
from pathlib import Path

from farm import starter
from farm.errors import FarmError
from farm.files.table import read_table
from farm.formats.simulator.logs.latency import Ranges

_NAME = "simulator_latency.csv"
_COLUMNS = ("chip", "mnemonic", "min", "max")
_CYCLES = re.compile(r"([0-9]{1,9})(?:[.,]0{1,2})?")


def default_table() -> Path:
    """Returns the copy that `farm init` wrote here, or else the one that comes with the farm."""
    local = Path("configs", _NAME)
    return local if local.is_file() else starter.folder("configs") / _NAME


def read_expected(path: Path) -> dict[str, Ranges]:
    """Returns the latencies by chip. The chips' names are in lower case."""
    table = read_table(path, lambda keys: keys >= set(_COLUMNS), ", ".join(_COLUMNS))
    chips: dict[str, dict[str, tuple[int, int]]] = {}
    for record in table.records:
        cells = dict.fromkeys(table.keys, "") | dict(zip(table.keys, record.cells, strict=False))
        where = f"{path}:{record.line}"
        least, most = (_CYCLES.fullmatch(cells[column]) for column in ("min", "max"))
        if not (least and most) or int(least[1]) > int(most[1]):
            found = f"{cells['min']!r} and {cells['max']!r}"
            raise FarmError(f"{where}: min and max must be whole numbers in order, not {found}")
        if not (cells["chip"] and cells["mnemonic"]):
            raise FarmError(f"{where}: a row needs a chip and a mnemonic")
        ranges = chips.setdefault(cells["chip"].lower(), {})
        entry = f"{cells['mnemonic']} {cells.get('dtype', '')}".strip().upper()
        if entry in ranges:
            raise FarmError(f"{where}: {entry} is given twice for {cells['chip']}")
        ranges[entry] = int(least[1]), int(most[1])
    return dict(chips)
