"""Finding the stored result that a user means."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.naming import is_soc
from farm.errors import FarmError
from farm.outcome import BLAMED, NOT_RUN, Status
from farm.registry import unknown
from farm.store.layout import Store
from farm.store.reading import read_each, read_results, runs_of
from farm.store.runs import Run
from farm.store.schema import KEY, Record

log = logging.getLogger(__name__)

_NAMING = (*KEY, "case_name", "case_id", "shapes", "status")
_SHORTEST_ID = 6
_MOST_LISTED = 10


@dataclass(frozen=True)
class Stored:
    run: Run
    record: Record


def find(store: Store, case: str, track: str, run: str | None, soc: str | None) -> Stored:
    """Finds a result by name, row id, or the start of a case id.

    Without `run`, it takes the last run of the case.
    """
    runs = [store.find(run, track)] if run else runs_of(store, track)[::-1]
    unrun: tuple[Run, Record] | None = None
    names: list[str] = []
    for each, results in read_each(runs, lambda each: read_results(store, each, _NAMING)):
        names = names or results["case_name"].drop_null().unique().to_pylist()
        rows = [row for row in _matching(results, case) if not soc or _is_for(row, soc)]
        if ran := [row for row in rows if row["status"] not in NOT_RUN]:
            return _read(store, each, _chosen(ran, case))
        if rows and not unrun:
            unrun = each, rows[0]
    if unrun:
        return _read(store, *unrun)
    if not names or case in names:
        raise FarmError(f"{case!r} has no result{f' for {soc}' if soc else ''}")
    raise unknown("case", case, sorted(names))


def _matching(results: pa.Table, case: str) -> list[Record]:
    name = pc.field("case_name")
    conditions = [(name == case) | (pc.field("row_id") == case)]
    if len(case) >= _SHORTEST_ID:
        conditions.append(pc.starts_with(pc.field("case_id"), case))
    conditions.append(pc.utf8_lower(name) == case.lower())
    return next(filter(None, (results.filter(each).to_pylist() for each in conditions)), [])


def _is_for(row: Record, soc: str) -> bool:
    return any(is_soc(row[column] or "", soc) for column in ("soc", "target_soc"))


def _chosen(rows: Sequence[Record], case: str) -> Record:
    """Chooses the worst result of one case.

    If several cases share a name, it chooses the only one that failed.
    """
    suspects = [row for row in rows if row["status"] in BLAMED] or rows
    if len({row["case_id"] for row in suspects}) > 1:
        lines = [
            f"  {row['row_id']}  {row['case_id']}  {row['status']}  {row['shapes'] or ''}"
            for row in suspects[:_MOST_LISTED]
        ]
        head = f"{case!r} names {len(suspects)} rows; choose one by its row id or case id:"
        raise FarmError("\n".join([head, *lines]))
    worst = max(suspects, key=lambda row: list(Status).index(row["status"]))
    if len(rows) > 1:
        log.info(
            "%d results match; this is the worst, %s for %s",
            *(len(rows), worst["row_id"], worst["target_soc"]),
        )
    return worst


def _read(store: Store, run: Run, row: Record) -> Stored:
    results = read_results(store, run)
    candidates = results.filter(pc.field("row_id") == row["row_id"]).to_pylist()
    return Stored(run, next(r for r in candidates if all(r[name] == row[name] for name in KEY)))
