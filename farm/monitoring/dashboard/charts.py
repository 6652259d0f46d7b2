"""The data behind the page's charts."""

from collections import Counter, defaultdict
from itertools import compress
from typing import Any

from farm.analysis.changes import ChangeState
from farm.analysis.trend import SuitePoint
from farm.monitoring.dashboard.past import Past
from farm.monitoring.dashboard.rendering import packed, packed_json
from farm.monitoring.wording import moment, place

_UNITS = {
    "pass_rate": None,
    "latency_index": "us",
    "cycles_index": "cycles",
    "error_ratio": "error_ratio",
}
"""Each trend, and the unit of the changes that are marked on it."""


def sweeps(past: Past) -> list[dict[str, str]]:
    """Points name their sweep by its place in this."""
    return [
        {
            "run_id": run.run_id,
            "started_at": f"{run.started_at:%Y-%m-%d %H:%M:%S}",
            "title": ", ".join(filter(None, [moment(run.started_at), run.labels.get("commit")])),
        }
        for run in past.runs
    ]


def pack(past: Past) -> dict[str, str]:
    return {
        "trends": packed_json(_trends(past)),
        "point-runs": packed(past.point_runs.tobytes()),
        "point-values": packed(past.point_values.tobytes()),
    }


def _trends(past: Past) -> list[dict[str, Any]]:
    """A line's point is its sweep, its value, and how many cases got worse and better there."""
    places = {run.run_id: index for index, run in enumerate(past.runs)}
    moves = Counter(
        (op, c.unit, c.run_id, c.soc, c.target_soc, c.provider, c.state is ChangeState.IMPROVEMENT)
        for c in past.findings.changes
        if c.state is not ChangeState.FLAKY
        for op in (None, c.op)
    )
    setups = {(place(point), point.provider) for _, points in past.trends for point in points}
    several = [len(set(words)) > 1 for words in zip(*setups, strict=True)]

    def lines(op: str | None, points: list[SuitePoint], measure: str) -> dict[str, list[Any]]:
        found = defaultdict(list)
        for point in points:
            if (value := getattr(point, measure)) is not None:
                name = ", ".join(compress((place(point), point.provider), several)) or place(point)
                at = op, _UNITS[measure], point.run_id, point.soc, point.target_soc, point.provider
                counts = moves[(*at, False)], moves[(*at, True)]
                found[name].append((places[point.run_id], float(f"{value:.6g}"), *counts))
        return found

    return [
        {"op": op, **{measure: list(lines(op, points, measure).items()) for measure in _UNITS}}
        for op, points in past.trends
    ]
