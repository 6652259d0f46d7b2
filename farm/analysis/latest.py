"""The latest result of each case on a track. Metrics, the dashboard and `compare` all ask here."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from farm.outcome import OVER_MAX_ELEMENTS, TESTED
from farm.store.layout import Store
from farm.store.reading import empty_table, read_each, read_results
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


def read_latest(store: Store, runs: Sequence[Run], columns: Sequence[str]) -> LatestResults:
    """`runs` are the history of one track.

    A run replaces only the cases that it ran. A case leaves when a later run, complete and not
    narrowed, reads the file or folder that held the case and no longer finds it.
    """
    columns = list(dict.fromkeys([*columns, *_SCOPE, "case_id", "status"]))
    now = max(run.started_at for run in runs)
    recent = [run for run in runs if run.started_at >= now - HORIZON]
    stale_runs = [run for run in recent if run.started_at < now - STALE]
    damaged = {run.run_id: run for run in recent}
    outlines = []
    for run, outline in read_each(recent, lambda run: read_results(store, run, _OUTLINE)):
        outlines.append((run.holding(len(outline)), outline))
        if outlines[-1][0] is run:
            del damaged[run.run_id]
    tables, largest, stale = [empty_table(columns)], 0, 0
    for number, positions in _latest_positions(outlines):
        run, outline = outlines[number]
        largest = max(largest, len(positions))
        stale += len(positions) if run in stale_runs else 0
        for _, table in read_each([run], lambda run: read_results(store, run, columns)):
            # A running sweep may have added results since its outline was read.
            tables.append(table.take(positions) if len(table) == len(outline) else table)
            break
        else:
            damaged[run.run_id] = run
    successes = [
        run
        for run, outline in outlines
        if _succeeded(run, outline) and not (run.narrowed and 2 * len(outline) < largest)
    ]
    return LatestResults(
        pa.concat_tables(tables),
        successes[-1] if successes else _last_complete(runs, now - HORIZON),
        _incomplete(outlines),
        [(run, len(outline)) for run, outline in outlines[::-1] if run.state is State.RUNNING],
        list(damaged.values()),
        stale,
        stale_runs,
    )


def _latest_positions(outlines: Sequence[tuple[Run, pa.Table]]) -> list[tuple[int, list[int]]]:
    import duckdb  # A report uses this module too, and needs no query.

    if not outlines:
        return []
    results = pa.concat_tables(
        table.append_column("run", pa.repeat(number, len(table))).append_column(
            "position", pa.array(range(len(table)), pa.int64())
        )
        for number, (_, table) in enumerate(outlines)
    )
    runs = [
        {
            "run": number,
            "complete": run.state is State.COMPLETE,
            "succeeded": _succeeded(run, table),
            "selection": _selection(run),
            "folder": run.job.get("folder"),
            "paths": run.job.get("cases", []),
            # Under these settings, one row gives another case.
            "reading": str([bool(run.job.get(name)) for name in ("perf", "ignore_tensor_files")]),
        }
        for number, (run, table) in enumerate(outlines)
    ]
    with duckdb.connect() as db:
        db.register("results", results)
        db.register("runs", pa.Table.from_pylist(runs, _RUNS))
        return db.execute(_LATEST, {"asked": OVER_MAX_ELEMENTS}).fetchall()


def _succeeded(run: Run, outline: pa.Table) -> bool:
    return run.state is State.COMPLETE and len(outline.filter(WAS_TESTED)) > 0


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


def _incomplete(outlines: Sequence[tuple[Run, pa.Table]]) -> list[Run]:
    later: list[tuple[Run, pa.Table]] = []
    incomplete = []
    for run, outline in reversed(outlines):
        if _succeeded(run, outline):
            later.append((run, outline))
        elif run.state is not State.RUNNING and not _is_made_up_for(run, outline, later):
            incomplete.append(run)
    return incomplete


def _is_made_up_for(run: Run, outline: pa.Table, later: Sequence[tuple[Run, pa.Table]]) -> bool:
    """Whether later sweeps have read each of its paths, for each of its SoCs and kinds of row."""
    sweeps = [
        (other, table, _scopes(other, table)) for other, table in later if _is_as_wide(other, run)
    ]
    for path, scope in product(_paths(run), _scopes(run, outline)):
        if not any(
            scope in scopes and _has_read(other, table, path, outline)
            for other, table, scopes in sweeps
        ):
            return False
    return True


def _is_as_wide(later: Run, run: Run) -> bool:
    limit, later_limit = (each.job.get("max_elements") or math.inf for each in (run, later))
    chose_as_many = all(run.selection.get(name) == to for name, to in later.selection.items())
    return chose_as_many and later_limit >= limit and later.imported <= run.imported


def _scopes(run: Run, outline: pa.Table) -> set[Hashable]:
    """Returns what a run has results for, and what its job says that it was to have them for."""
    groups = outline.group_by(_SCOPE).aggregate([]).to_pylist()
    planned = {(run.provider, soc) for soc in run.job.get("soc", ())}
    return {run.provider, *planned, *(tuple(group.values()) for group in groups)}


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
