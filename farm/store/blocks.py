"""Reading many runs at once. Neighbours that are in one pack come as one table."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from farm.store.journal import READ_ERRORS
from farm.store.layout import Store
from farm.store.packs import Pack, discard, packs_of
from farm.store.reading import derived, read_each, read_results
from farm.store.runs import Run


class RunBlock(NamedTuple):
    runs: Sequence[Run]
    table: pa.Table
    """The rows of the runs, one run after the other."""
    sizes: Sequence[int]

    @property
    def starts(self) -> list[int]:
        return list(accumulate([0, *self.sizes[:-1]]))

    def tables(self) -> Iterator[tuple[Run, pa.Table]]:
        for run, start, size in zip(self.runs, self.starts, self.sizes, strict=True):
            yield run, self.table.slice(start, size)

    def run_of(self) -> pa.Array:
        """Returns each row's place in `runs`."""
        return pa.array(np.repeat(np.arange(len(self.runs)), self.sizes))

    def results(self) -> "RunBlock":
        """Keeps the attempts that are `final`."""
        final = self.table["final"]
        sizes = np.bincount(self.run_of().filter(final).to_numpy(), minlength=len(self.runs))
        return RunBlock(self.runs, self.table.filter(final), sizes.tolist())


def packed_attempts(
    store: Store, runs: Sequence[Run], columns: Sequence[str], encoded: Collection[str] = ()
) -> Iterator[RunBlock | Run]:
    """Keeps the order of `runs`. One that is in no pack comes as itself, for the caller to read."""
    packs = packs_of(store, runs)
    read = cache(partial(_read, columns=columns, encoded=encoded))
    for pack, neighbours in groupby(runs, lambda run: packs.get(run.run_id)):
        if pack is None or (table := read(pack)) is None:
            yield from neighbours
            continue
        members = list(neighbours)
        spans = [pack.rows[run.run_id] for run in members]
        rows = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        yield RunBlock(members, table.take(rows), list(map(len, spans)))


def result_blocks(store: Store, runs: Sequence[Run], columns: Sequence[str]) -> Iterator[RunBlock]:
    """A damaged run is named and left out."""
    columns = list(dict.fromkeys(columns))
    for each in packed_attempts(store, runs, list(dict.fromkeys([*columns, "final"]))):
        if isinstance(each, RunBlock):
            block = each.results()
            yield block._replace(table=block.table.select(columns))
        else:
            for run, table in read_each([each], lambda run: read_results(store, run, columns)):
                yield RunBlock([run], table, [len(table)])


def _read(pack: Pack, columns: Sequence[str], encoded: Collection[str]) -> pa.Table | None:
    """Returns None for a pack that is damaged, or has just been removed."""
    try:
        options = {"read_dictionary": list(encoded), "page_checksum_verification": True}
        with pq.ParquetFile(pack.path, **options) as file:
            return derived(partial(file.read, use_threads=False), columns)
    except READ_ERRORS:
        discard(pack)
        return None
