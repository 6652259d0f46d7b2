"""Results from before the farm: ATB's and TTK's result files, and a plain CSV."""

import logging
from collections.abc import Iterable
from pathlib import Path

from farm.errors import FarmError
from farm.files.table import read_table
from farm.store.importing import atb, plain, ttk
from farm.store.importing.batch import Batch, Given
from farm.store.importing.sheet import Sheet

log = logging.getLogger(__name__)

_READERS = (atb, ttk, plain)
_EXPECTED = (
    f"{','.join(plain.REQUIRED)}, or a result file of ATB (with CasePassed) "
    "or of TTK (with precision_status)"
)


def read_batches(paths: Iterable[Path], given: Given) -> list[Batch]:
    """Raises FarmError, naming file and line, for the first row that cannot be read."""
    batches: list[Batch] = []
    empty = []
    for path in paths:
        table = read_table(path, lambda keys: any(r.is_header(keys) for r in _READERS), _EXPECTED)
        reader = next(reader for reader in _READERS if reader.is_header(set(table.keys)))
        sheet = Sheet(table, reader.REQUIRED)
        if sheet.lines:
            batches += reader.read(sheet, given)
        else:
            empty.append(f"{path}: has a header and no rows")
    if empty and not batches:
        raise FarmError(empty[0])
    for remark in empty:  # ATB writes one for multi-card rows, beside a file for each rank.
        log.warning("%s", remark)
    return batches
