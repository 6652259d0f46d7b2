"""The latest result of each case on a track. Metrics, the dashboard and `compare` all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc

from farm.outcome import OVER_MAX_ELEMENTS, TESTED
from farm.store.layout import Store
from farm.store.reading import empty_table, read_each, read_results
from farm.store.runs import Run, State

HORIZON = timedelta(days=30)
"""A result that is this much older than its track's last run is no longer a latest result."""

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
    SELECT DISTINCT source_file, section, reading, run, whole FROM outlines
), last_read AS (
    SELECT source_file, section, reading, max(run) AS run FROM (
        SELECT source_file, section, reading, run FROM sources WHERE whole
        UNION ALL
        SELECT source_file, section, reading, run
        FROM (SELECT DISTINCT source_file, section, reading FROM sources WHERE section = '')
        JOIN (SELECT run, reading, unnest(paths) AS path FROM runs WHERE whole) USING (reading)
        WHERE source_file = path OR starts_with(source_file, path || '/')
    ) GROUP BY ALL
)
SELECT chosen.run, list(position ORDER BY position) AS positions
FROM chosen LEFT JOIN last_read USING (source_file, section, reading)
WHERE coalesce(last_read.run, 0) <= chosen.run
    OR (last_read.run, case_id) IN (SELECT run, case_id FROM results)
GROUP BY ALL ORDER BY chosen.run DESC
"""
"""For each run, the positions of the results that are still the latest of their case."""

_RUNS = pa.schema(
    {
        "run": pa.int64(),
        "complete": pa.bool_(),
        "whole": pa.bool_(),
        "folder": pa.string(),
        "paths": pa.list_(pa.string()),
        "reading": pa.string(),
    }
)


@dataclass(frozen=True)
class LatestResults:
    results: pa.Table
    last_success: Run | None
    """The latest sweep that was complete and tested something."""
    incomplete: list[Run]
    """Sweeps that stopped early or tested nothing, and that no later one has made up for."""
    live: list[tuple[Run, int]]
    """Running sweeps, each with its count of results."""
    damaged: list[Run]


def read_latest(store: Store, runs: Sequence[Run], columns: Sequence[str]) -> LatestResults:
    """`runs` are those of one track, oldest first.

    A run replaces only the cases that it ran. A case leaves when a later run, complete and not
    narrowed, reads the file or folder that held the case and no longer finds it.
    """
    columns = list(dict.fromkeys([*columns, *_SCOPE, "case_id", "status"]))
    recent = [run for run in runs if run.started_at >= runs[-1].started_at - HORIZON]
    outlines = list(read_each(recent, lambda run: read_results(store, run, _OUTLINE)))
    damaged = {run.run_id: run for run in recent}
    for run, _ in outlines:
        del damaged[run.run_id]
    tables = [empty_table(columns)]
    for number, positions in _latest_positions(outlines):
        run, outline = outlines[number]
        for _, table in read_each([run], lambda run: read_results(store, run, columns)):
            # A running sweep may have added results since its outline was read.
            tables.append(table.take(positions) if len(table) == len(outline) else table)
            break
        else:
            damaged[run.run_id] = run
    successes = [run for run, outline in outlines if _succeeded(run, outline)]
    return LatestResults(
        pa.concat_tables(tables),
        successes[-1] if successes else _last_complete(runs[: -len(recent)]),
        _incomplete(outlines),
        [(run, len(outline)) for run, outline in outlines[::-1] if run.state is State.RUNNING],
        list(damaged.values()),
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
            "whole": _succeeded(run, table) and not run.narrowed,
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


def _last_complete(runs: Sequence[Run]) -> Run | None:
    return next((run for run in reversed(runs) if run.state is State.COMPLETE), None)


def _incomplete(outlines: Sequence[tuple[Run, pa.Table]]) -> list[Run]:
    """A later sweep makes up for one if it is whole, and has each SoC, provider and kind of it."""
    swept: set[tuple[str, ...]] = set()
    incomplete = []
    for run, outline in reversed(outlines):
        scopes = {tuple(row.values()) for row in outline.group_by(_SCOPE).aggregate([]).to_pylist()}
        if _succeeded(run, outline):
            swept |= set() if run.narrowed else scopes
        elif run.state is not State.RUNNING and (scopes - swept or not swept):
            incomplete.append(run)
    return incomplete
