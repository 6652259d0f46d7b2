"""The latest result of each case on a track. Metrics, the dashboard and `compare` all ask here."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import product
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from farm.outcome import OVER_MAX_ELEMENTS, TESTED
from farm.store.blocks import RunBlock, result_blocks
from farm.store.layout import Store
from farm.store.reading import empty_table
from farm.store.runs import Run, State

HORIZON = timedelta(days=30)
"""A result that is this much older than its track's last run is no longer a latest result."""

STALE = timedelta(days=2)

WAS_TESTED = pc.field("status").isin([status.value for status in TESTED])

_SCOPE = ("soc", "target_soc", "provider", "kind", "case_format")
_OUTLINE = (*_SCOPE, "case_id", "status", "reason", "source_file", "op")

_LATEST = """
WITH outlines AS (
    SELECT *,
        -- A skip does not replace a result if the job asked for it, or if the sweep has not ended.
        status <> 'skipped' OR (complete AND NOT ends_with(coalesce(reason, ''), $asked)) AS ran,
        -- A case that the job file describes has the job's folder as its source.
        CASE WHEN source_file = folder THEN op ELSE '' END AS section
    FROM results JOIN runs USING (run)
), newest AS (
    SELECT case_id, soc, target_soc, provider,
        coalesce(max(run) FILTER (ran), max(run)) AS run
    FROM outlines GROUP BY ALL
), chosen AS (
    SELECT outlines.* FROM outlines SEMI JOIN newest
    ON outlines.run = newest.run
    AND (outlines.case_id, outlines.soc, outlines.target_soc, outlines.provider)
        IS NOT DISTINCT FROM (newest.case_id, newest.soc, newest.target_soc, newest.provider)
), sources AS (
    SELECT DISTINCT source_file, section, reading, run, selection, succeeded FROM outlines
), last_read AS (
    SELECT source_file, section, reading, selection, max(run) AS run FROM (
        SELECT source_file, section, reading, selection, run FROM sources WHERE succeeded
        UNION ALL
        SELECT source_file, section, reading, selection, run
        FROM (SELECT DISTINCT source_file, section, reading FROM sources WHERE section = '')
        JOIN (SELECT *, unnest(paths) AS path FROM runs WHERE succeeded) USING (reading)
        WHERE source_file = path OR starts_with(source_file, path || '/')
    ) GROUP BY ALL
), missed AS (
    -- A later run would have had the case, as it chose all rows or chose them in the same way.
    SELECT chosen.run, position
    FROM chosen JOIN last_read USING (source_file, section, reading)
    WHERE last_read.run > chosen.run AND last_read.selection IN ('', chosen.selection)
        AND (last_read.run, case_id) NOT IN (SELECT run, case_id FROM results)
)
SELECT run, list(position ORDER BY position) AS positions
FROM chosen ANTI JOIN missed USING (run, position)
GROUP BY ALL ORDER BY run DESC
"""
"""For each run, the positions of the results that are still the latest of their case."""

_RUNS = pa.schema(
    {
        "run": pa.int64(),
        "complete": pa.bool_(),
        "succeeded": pa.bool_(),
        "selection": pa.string(),
        "folder": pa.string(),
        "paths": pa.list_(pa.string()),
        "reading": pa.string(),
    }
)


@dataclass(frozen=True)
class LatestResults:
    results: pa.Table
    last_success: Run | None
    """The latest sweep that was complete and tested something.

    A narrowed sweep counts only if it is at least half as large as each other one that has latest
    results. Thus a job with a `select` of its own counts, and a few rows run by hand do not.
    """
    incomplete: list[Run]
    """Sweeps that stopped early or tested nothing, and that no later one has made up for."""
    live: list[tuple[Run, int]]
    """Running sweeps, each with its count of results."""
    damaged: list[Run]
    stale: int
    """Counts the results that are more than `STALE` older than the track's last run."""
    stale_runs: list[Run]
    """The runs that are as old as that."""


@dataclass(frozen=True)
class _Outline:
    """A few columns of one run's results."""

    run: Run
    table: pa.Table
    is_whole: bool
    """No result of the run is lost."""
    succeeded: bool
    """It is complete, and tested something."""

    @cached_property
    def scopes(self) -> set[Hashable]:
        """What the run has results for, and what its job says that it was to have them for."""
        run, groups = self.run, self.table.group_by(_SCOPE).aggregate([]).to_pylist()
        planned = {(run.provider, soc) for soc in run.job.get("soc", ())}
        return {run.provider, *planned, *(tuple(group.values()) for group in groups)}


def read_latest(store: Store, runs: Sequence[Run], columns: Sequence[str]) -> LatestResults:
    """`runs` are the history of one track.

    A run replaces only the cases that it ran. A case leaves when a later run, complete and not
    narrowed, reads the file or folder that held the case and no longer finds it.
    """
    columns = list(dict.fromkeys([*columns, *_SCOPE, "case_id", "status"]))
    now = max(run.started_at for run in runs)
    recent = [run for run in runs if run.started_at >= now - HORIZON]
    blocks = list(result_blocks(store, recent, _OUTLINE))
    outlines = [outline for block in blocks for outline in _outlines(block)]
    intact = {each.run.run_id for each in outlines if each.is_whole}
    wanted = {
        outlines[n].run.run_id: (outlines[n], at) for n, at in _latest_positions(blocks, outlines)
    }
    holders = [outline.run for outline, _ in wanted.values()]
    largest = max((len(positions) for _, positions in wanted.values()), default=0)
    stale = sum(len(at) for each, at in wanted.values() if each.run.started_at < now - STALE)
    tables = [empty_table(columns)]
    for block in result_blocks(store, holders, columns):
        rows: list[int] = []
        for run, start, size in zip(block.runs, block.starts, block.sizes, strict=True):
            outline, positions = wanted.pop(run.run_id)
            # A running sweep may have added results since its outline was read.
            rows += (
                start + at for at in (positions if size == len(outline.table) else range(size))
            )
        tables.append(block.table.take(pa.array(rows, pa.int64())))
    successes = [
        each.run
        for each in outlines
        if each.succeeded and not (each.run.narrowed and 2 * len(each.table) < largest)
    ]
    return LatestResults(
        pa.concat_tables(tables),
        successes[-1] if successes else _last_complete(runs, now - HORIZON),
        _incomplete(outlines),
        [(each.run, len(each.table)) for each in outlines[::-1] if each.run.state is State.RUNNING],
        [run for run in recent if run.run_id not in intact or run.run_id in wanted],
        stale,
        [run for run in recent if run.started_at < now - STALE],
    )


def _outlines(block: RunBlock) -> Iterator[_Outline]:
    statuses = pa.table({"status": block.table["status"], "run": block.run_of()})
    tested = set(statuses.filter(WAS_TESTED)["run"].unique().to_pylist())
    for place, (recorded, table) in enumerate(block.tables()):
        run = recorded.holding(len(table))
        yield _Outline(run, table, run is recorded, run.state is State.COMPLETE and place in tested)


def _latest_positions(
    blocks: Sequence[RunBlock], outlines: Sequence[_Outline]
) -> list[tuple[int, list[int]]]:
    import duckdb  # A report uses this module too, and needs no query.

    if not outlines:
        return []
    sizes = [len(each.table) for each in outlines]
    results = pa.concat_tables(block.table for block in blocks)
    results = results.append_column("run", pa.array(np.repeat(np.arange(len(sizes)), sizes)))
    results = results.append_column("position", pa.array(np.concatenate([*map(np.arange, sizes)])))
    runs = [
        {
            "run": number,
            "complete": each.run.state is State.COMPLETE,
            "succeeded": each.succeeded,
            "selection": _selection(each.run),
            "folder": each.run.job.get("folder"),
            "paths": each.run.job.get("cases", []),
            # Under these settings, one row gives another case.
            "reading": str(
                [bool(each.run.job.get(name)) for name in ("perf", "ignore_tensor_files")]
            ),
        }
        for number, each in enumerate(outlines)
    ]
    with duckdb.connect() as db:
        db.register("results", results)
        db.register("runs", pa.Table.from_pylist(runs, _RUNS))
        return db.execute(_LATEST, {"asked": OVER_MAX_ELEMENTS}).fetchall()


def _selection(run: Run) -> str | None:
    """Returns a text that is equal for runs that choose rows alike, and empty if they choose all.

    It is None if the same choice can miss a case that is still in its file.
    """
    if run.imported or run.selection.keys() - {"ops", "exclude_ops", "kind", "ranks"}:
        return None
    return str(run.selection or "")


def _last_complete(runs: Sequence[Run], before: datetime) -> Run | None:
    older = (run for run in reversed(runs) if run.started_at < before)
    return next((run for run in older if run.state is State.COMPLETE), None)


def _incomplete(outlines: Sequence[_Outline]) -> list[Run]:
    later: list[_Outline] = []
    incomplete = []
    for outline in reversed(outlines):
        if outline.succeeded:
            later.append(outline)
        elif outline.run.state is not State.RUNNING and not _is_made_up_for(outline, later):
            incomplete.append(outline.run)
    return incomplete


def _is_made_up_for(outline: _Outline, later: Sequence[_Outline]) -> bool:
    """Whether later sweeps have read each of its paths, for each of its SoCs and kinds of row."""
    return all(
        any(
            _is_as_wide(other.run, outline.run)
            and scope in other.scopes
            and _has_read(other.run, other.table, path, outline.table)
            for other in later
        )
        for path, scope in product(_paths(outline.run), outline.scopes)
    )


def _is_as_wide(later: Run, run: Run) -> bool:
    limit, later_limit = (each.job.get("max_elements") or math.inf for each in (run, later))
    chose_as_many = all(run.selection.get(name) == to for name, to in later.selection.items())
    return chose_as_many and later_limit >= limit and later.imported <= run.imported


def _paths(run: Run) -> list[PurePath]:
    """A job that names no case file describes its cases itself."""
    return [*map(PurePath, run.job.get("cases", ()))] or [PurePath(run.job.get("folder", ""), "*")]


def _has_read(later: Run, its_outline: pa.Table, path: PurePath, outline: pa.Table) -> bool:
    if any(map(path.is_relative_to, _paths(later))):
        return True
    # A CI server may check the same files out in another place each time.
    return path.name in {each.name for each in _paths(later)} and bool(
        pc.all(pc.is_in(outline["case_id"], its_outline["case_id"]), min_count=0).as_py()
    )
