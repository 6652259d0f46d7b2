"""Which case a row was, before an edit made it unreadable.

A case id is made from a row's contents, so an unreadable row has an id of its own. Its history
would end unnoticed, unless the row is recognised by its name and its file.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from farm.cases.model import InvalidCase
from farm.store.blocks import RunBlock

_RUNS_SEARCHED = 30
_COLUMNS = ("case_id", "case_name", "source_file", "case_format")


def former_ids(
    results: Sequence[RunBlock], read: Callable[[int, Sequence[str]], pa.Table]
) -> dict[str, str]:
    """Maps the id of each unreadable row to the id that the row had when it was last readable.

    `results` hold each run's `case_id` and `case_format`. `read` gives other columns of a run.
    """
    rows_of = cache(lambda run: read(run, _COLUMNS))
    unreadable = pc.field("case_format").isin([InvalidCase.format])
    former: dict[str, str] = {}
    seen: set[str] = set()
    for run, table in _with_unreadable_rows(results):
        new = set(table.select(["case_id", "case_format"]).filter(unreadable)[0].to_pylist()) - seen
        seen |= new
        if not (new and run):
            continue
        wanted = _ids_by_name(rows_of(run).filter(pc.field("case_id").isin(list(new))))
        gone = ~unreadable & ~pc.field("case_id").isin(table["case_id"].combine_chunks())
        for earlier in reversed(range(max(run - _RUNS_SEARCHED, 0), run)):
            if not wanted:
                break
            names = pa.array([name for _, name in wanted], pa.string())
            found = _ids_by_name(rows_of(earlier).filter(gone & pc.field("case_name").isin(names)))
            former |= {wanted.pop(key): found[key] for key in found.keys() & wanted.keys()}
    return former


def _with_unreadable_rows(blocks: Sequence[RunBlock]) -> Iterator[tuple[int, pa.Table]]:
    """Yields the place and the results of each run that has such rows."""

    def has_some(table: pa.Table) -> bool:
        return InvalidCase.format in table["case_format"].unique().to_pylist()

    for first, block in zip(accumulate([0, *(len(b.runs) for b in blocks)]), blocks, strict=False):
        for run, (_, table) in enumerate(block.tables() if has_some(block.table) else (), first):
            if has_some(table):
                yield run, table


def _ids_by_name(rows: pa.Table) -> dict[tuple[str, str], str]:
    """Uses a file's name without its folder, which differs from one checkout to the next."""
    return {
        (PurePath(row["source_file"] or "").name, row["case_name"]): row["case_id"]
        for row in rows.to_pylist()
    }


def with_former_ids(table: pa.Table, former: dict[str, str]) -> pa.Table:
    if not former:
        return table
    places = pc.index_in(table["case_id"], pa.array(list(former)))
    ids = pc.coalesce(pa.array(list(former.values())).take(places), table["case_id"])
    return table.set_column(table.schema.get_field_index("case_id"), "case_id", ids)
