"""The data behind the page's charts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any

import pyarrow as pa

from farm.analysis.changes import Change, ChangeState
from farm.analysis.trend import SuitePoint, Trends, flattened
from farm.measures import MEASURES
from farm.reporting.dashboard.rendering import packed_json, packed_table
from farm.reporting.wording import moment, place
from farm.store.baselines import PrunedRun
from farm.store.runs import Run


def measures() -> list[dict[str, Any]]:
    """Describes the measures to the page."""
    return [
        {"name": m.name, "unit": m.unit, "trend": m.summary_column, "is_error": m.is_error}
        for m in MEASURES.values()
    ]


def sweeps(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Lists the sweeps. A point names its sweep by its place in this list."""
    return [
        {
            "run_id": run.run_id,
            "started_at": f"{run.started_at:%Y-%m-%d %H:%M:%S}",
            "title": ", ".join(filter(None, [moment(run.started_at), run.labels.get("commit")])),
            "pruned": isinstance(run, PrunedRun),
        }
        for run in runs
    ]


def pack_trends(trends: Trends, runs: Sequence[Run], changes: Sequence[Change]) -> str:
    """A line's point is its sweep, its value, and how many cases got worse and better there."""
    units = {"pass_rate": None} | {m.summary_column: m.unit for m in MEASURES.values()}
    places = {run.run_id: index for index, run in enumerate(runs)}
    moves = Counter(
        (op, c.unit, c.run_id, c.soc, c.target_soc, c.provider, c.state is ChangeState.IMPROVEMENT)
        for c in changes
        if c.state is not ChangeState.FLAKY
        for op in (None, c.op)
    )
    parts = [(None, trends.of_suite()), *trends.by_operator().items()]
    setups = {(place(point), point.provider) for _, points in parts for point in points}
    several = [len(set(words)) > 1 for words in zip(*setups, strict=True)]

    def lines(op: str | None, points: list[SuitePoint], measure: str) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for point in points:
            if (value := flattened(point)[measure]) is not None:
                name = ", ".join(compress((place(point), point.provider), several)) or place(point)
                at = op, units[measure], point.run_id, point.soc, point.target_soc, point.provider
                counts = moves[(*at, False)], moves[(*at, True)]
                found[name].append((places[point.run_id], float(f"{value:.6g}"), *counts))
        return found

    return packed_json(
        [
            {"op": op, **{measure: list(lines(op, points, measure).items()) for measure in units}}
            for op, points in parts
        ]
    )


def pack_limits(limits: pa.Table) -> dict[str, str]:
    """The page joins these to the list of cases."""
    columns = {name: limits[name].to_pylist() for name in ("row", "bound", "disturbed")}
    for name in ("roofline_share", "limit_us", "lost_us"):
        columns[name] = [value and float(f"{value:.5g}") for value in limits[name].to_pylist()]
    return {"limits": packed_table(columns)}
