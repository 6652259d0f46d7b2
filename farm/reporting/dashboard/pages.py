"""The pages. `addresses.py` makes the address of each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.history import STATUSES, Series
from farm.analysis.latest import read_latest
from farm.analysis.regressions import up_to
from farm.analysis.report import Report, verdict_of
from farm.analysis.unreadable_rows import with_former_ids
from farm.reporting.addresses import Addresses
from farm.reporting.dashboard import cases, charts, experiments, groups, overview, run_list
from farm.reporting.dashboard.overview import Overview
from farm.reporting.dashboard.past import read_past, series_in
from farm.reporting.dashboard.rendering import render
from farm.reporting.dashboard.track import NotFound, Track
from farm.store.experiments import BisectionRecord
from farm.store.layout import Store
from farm.store.reading import read_results
from farm.store.runs import Run

Query = Mapping[str, str]


def saved(store: Store, run: Run) -> bytes:
    """The run's track as it stood after that run, as one file that holds all its data."""
    read_results(store, run, ["status"])  # If it is damaged, an earlier run must not stand in.
    runs = up_to(store, run)
    return _of_track(Track(store, run.track, store.every_run(), runs, read_past(store, runs)), {})


def message(track: Track, title: str, text: str) -> bytes:
    return _page(track, "message.html", page="message", title=title, text=text)


def _of_track(track: Track, query: Query) -> bytes:
    if not track.history:
        return _of_runs(track, query)
    is_saved = track.version is None
    latest = read_latest(
        track.store, track.history, [*overview.columns(), *(cases.DETAILED if is_saved else ())]
    )
    results = cases.in_order(latest.results)
    shown = Overview(track, results, track.past.track_changes.open, latest.stale_runs)
    return _of_overview(
        shown,
        track.last_run,
        {"trends": track.past.trends}
        | (cases.pack_details(results, track.past) if is_saved else {}),
        page="track",
        title=track.name,
        verdict=verdict_of(track.store, track.last_run),
        headline=overview.track_headline(shown, latest),
        notices=list(overview.track_notices(shown, latest)),
    )


def _of_run(track: Track, query: Query) -> bytes:
    run = track.run(query.get("run", ""))
    report = Report(track.store, run)
    results = cases.in_order(read_results(track.store, run, overview.columns()))
    return _of_overview(
        Overview(track, results, groups.opened_in(track.store, track.past, run)),
        report.run,
        {},
        page="run",
        title=f"Run {run.run_id}",
        verdict=report.verdict,
        headline=overview.run_headline(report),
        notices=overview.run_notices(report),
    )


def _of_overview(shown: Overview, run: Run, blocks: dict[str, str], **context: Any) -> bytes:
    track, past = shown.track, shown.track.past
    blocks |= cases.pack_list(shown.results, past, shown.regressions)
    blocks |= groups.pack(past, [change for group in shown.groups for change in group.changes])
    blocks |= shown.pairs.pack() if shown.pairs else {}
    blocks |= charts.pack_limits(shown.limits)
    sources = _sources(track, shown.results, shown.stale_runs)
    return _page(
        track, "overview.html", blocks, {"sources": sources}, overview=shown, run=run, **context
    )


def _of_result(track: Track, query: Query) -> bytes:
    run = track.run(query.get("run", ""))
    series = Series(*(query.get(name, "") for name in ("case", "soc", "target", "provider")))
    results = read_results(track.store, run, [*cases.LISTED, *cases.DETAILED])
    former = track.past.former_ids
    ids = with_former_ids(results.select(["case_id"]), former)["case_id"]
    results = results.filter(pc.equal(ids, former.get(series.case_id, series.case_id)))
    rows = [row for row in enumerate(results.to_pylist()) if series_in(row[1])[1:] == series[1:]]
    if not rows:
        raise NotFound(f"Run {run.run_id} has no result of the case {series.case_id!r} there.")
    place, row = max(
        rows, key=lambda r: (r[1]["row_id"] == query.get("row"), STATUSES.index(r[1]["status"]))
    )
    result = results.slice(place, 1)
    return _page(
        track,
        "result.html",
        cases.pack_list(result, track.past, ()) | cases.pack_details(result, track.past),
        {"sources": _sources(track, result), "store": str(track.store.root.resolve())},
        page="result",
        title=row["case_name"] or row["row_id"],
    )


def _of_group(track: Track, query: Query) -> bytes:
    name, past = query.get("id", ""), track.past
    members = [change for change in past.track_changes.changes if change.group == name]
    found = groups.groups_of(past, members)
    found = found or groups.groups_of(past, groups.once_in(track.store, past, name))
    if not found and track.is_searched:
        raise NotFound(
            f"Track {track.name} has no regression in the group {name!r}. Later results may have "
            "shown that its cases are flaky or unchanged, or its runs may have been pruned."
        )
    blocks = groups.pack(past, [change for group in found for change in group.changes])
    return _page(
        track, "group.html", blocks, page="group", title=f"Group {name}", name=name, groups=found
    )


def _of_runs(track: Track, query: Query) -> bytes:
    if not (track.runs or track.experiments):
        return _page(track, "empty.html", title="No results yet")
    listed = run_list.page_of(track, query.get("before"))
    return _page(track, "runs.html", page="runs", title=f"Runs of {track.name}", listed=listed)


def _of_experiment(track: Track, query: Query) -> bytes:
    listing = track.experiment(query.get("id", ""))
    record = listing.record()
    is_bisection = isinstance(record, BisectionRecord)
    return _page(
        track,
        "experiment.html",
        experiments.pack(listing, record) if record else {},
        page="unfinished" if record is None else "bisection" if is_bisection else "ab",
        title=f"{listing.name} {listing.id}",
        listing=listing,
        record=record,
        findings=experiments.findings(record) if isinstance(record, BisectionRecord) else [],
        remarks=experiments.remarks(record) if record else [],
    )


PAGES: dict[str, Callable[[Track, Query], bytes]] = {
    "/": _of_track,
    "/runs": _of_runs,
    "/run": _of_run,
    "/result": _of_result,
    "/group": _of_group,
    "/ab": _of_experiment,
    "/bisection": _of_experiment,
}


def _sources(track: Track, results: pa.Table, stale: Sequence[Run] = ()) -> dict[str, Any]:
    """Describes the runs that gave the results."""
    ids = set(results["run_id"].unique().to_pylist())
    runs = [run for run in track.runs if run.run_id in ids]
    return {
        run.run_id: described | {"imported": run.imported, "stale": run in stale}
        for run, described in zip(runs, charts.sweeps(runs), strict=True)
    }


def _page(
    track: Track,
    template: str,
    blocks: Mapping[str, str] | None = None,
    data: Mapping[str, Any] | None = None,
    page: str = "",
    **context: Any,
) -> bytes:
    at = Addresses() if track.version else Addresses("#")
    common = {
        "page": page,
        "base": at.base,
        "version": track.version,
        "track": track.name,
        "runs": charts.sweeps(track.past.runs),
        "measures": charts.measures(),
        "block_rows": cases.BLOCK_ROWS,
        "statuses": STATUSES,
        "failing": cases.FAILING,
    }
    return render(
        template,
        series=series_in,
        count_cases=groups.count_cases,
        experiment_of=experiments.experiment_of,
        track=track,
        tracks=track.names,
        page=page,
        at=at,
        served=bool(track.version),
        data=common | dict(data or {}),
        blocks=blocks or {},
        **context,
    )
