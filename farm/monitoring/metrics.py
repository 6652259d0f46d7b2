"""Reading the gauges off a store."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from statistics import geometric_mean

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.changes import Change
from farm.analysis.gaps import never_passed, unmeasured
from farm.analysis.latest import WAS_TESTED, LatestResults, read_latest
from farm.analysis.regressions import TrackChanges, read_changes, series_of
from farm.analysis.report import TALLIED, StatusCount, Verdict, tally, verdict_of
from farm.cases.model import Kind
from farm.errors import FarmError
from farm.monitoring.gauges import GAUGES, Readings
from farm.outcome import BLAMED, TESTED, Status
from farm.store.devices import withdrawn
from farm.store.layout import Store
from farm.store.runs import Run, State, UnreadableRun
from farm.store.tracks import histories

log = logging.getLogger(__name__)

OPERATOR_CAP = 100
"""Pairs of SoC and operator that a track names. The rest count under `op="other"`."""

_COLUMNS = (*TALLIED, "speedup", "cycles", "started_at", "known_failure")
_COUNTED_BY_OPERATOR = (
    "farm_operator_tested_cases",
    "farm_operator_passed_cases",
    "farm_precision_regressions",
    "farm_latency_regressions",
    "farm_status_regressions",
    "farm_never_passed_cases",
    "farm_unmeasured_cases",
)


def read_metrics(
    store: Store, changes_of: Callable[[Store, Sequence[Run]], TrackChanges] = read_changes
) -> Readings:
    readings = Readings()
    recorded = store.every_run()
    runs = [run for run in recorded if not isinstance(run, UnreadableRun)]
    readings.add("farm_damaged_files", len(recorded) - len(runs))
    socs: set[str] = set()
    damaged: set[str] = set()
    for track, its_runs in histories(runs).items():
        latest = read_latest(store, its_runs, _COLUMNS)
        track_changes = changes_of(store, its_runs)
        _add_cases(readings, track, latest.results)
        _add_operators(readings, track, latest.results, track_changes)
        _add_runs(readings, track, its_runs, latest)
        _add_verdict(readings, track, store, recorded)
        _add_live(readings, track, store, latest)
        socs.update(latest.results["soc"].unique().to_pylist())
        damaged.update(run.run_id for run in (*track_changes.damaged, *latest.damaged))
    readings.add("farm_damaged_files", len(damaged))
    _add_devices(readings, store, socs)
    return readings


def _add_cases(readings: Readings, track: str, results: pa.Table) -> None:
    groups = results.group_by(["soc", "provider", "kind", "status"]).aggregate([([], "count_all")])
    for group in groups.to_pylist():
        setup = track, group["soc"], group["provider"]
        readings.add("farm_cases", group["count_all"], *setup, group["kind"], group["status"])
        for kind, status in product(Kind, Status):
            readings.add("farm_cases", 0, *setup, kind.value, status.value)


def _add_operators(readings: Readings, track: str, results: pa.Table, found: TrackChanges) -> None:
    tested, opened = [each for each in tally(results) if each.status in TESTED], found.open
    gaps = {
        "farm_never_passed_cases": never_passed(results, found.gaps),
        "farm_unmeasured_cases": unmeasured(results, found.gaps),
    }
    alerted = {(change.soc, change.op) for change in opened}
    alerted |= {(series.soc, op) for cases in gaps.values() for series, op in cases.items()}
    names = _operator_labels(tested, alerted, opened)
    for labels, gauge in product(set(names.values()), _COUNTED_BY_OPERATOR):
        readings.add(gauge, 0, track, *labels)
    for each in tested:
        if each.judged_by != "rules":
            labels = names[each.soc, each.op]
            passed = each.count if each.status == Status.PASSED else 0
            readings.add("farm_operator_tested_cases", each.count, track, *labels)
            readings.add("farm_operator_passed_cases", passed, track, *labels)
    # A case that stepped up twice has two open changes, and counts once.
    for change in {(change.kind, series_of(change)): change for change in opened}.values():
        readings.add(f"farm_{change.kind}_regressions", 1, track, *names[change.soc, change.op])
    for gauge, cases in gaps.items():
        for series, op in cases.items():
            readings.add(gauge, 1, track, *names[series.soc, op])

    speedups = defaultdict(list)
    measured = pc.field("speedup").is_valid() | pc.field("cycles").is_valid()
    passing = results.filter((pc.field("status") == Status.PASSED.value) & measured)
    for row in passing.select(["soc", "op", "provider", "speedup", "cycles"]).to_pylist():
        labels = names[row["soc"], row["op"]]
        if row["cycles"] is not None:
            readings.add("farm_simulated_cycles", row["cycles"], track, *labels)
        if 0 < (row["speedup"] or 0) < float("inf"):
            speedups[(*labels, row["provider"])].append(row["speedup"])
    for key, values in speedups.items():
        readings.add("farm_speedup", geometric_mean(values), track, *key)


def _operator_labels(
    tested: list[StatusCount], alerted: set[tuple[str, str]], opened: list[Change]
) -> dict[tuple[str, str], tuple[str, str]]:
    """Those with regressions keep their name first, then those with failures, then the largest."""
    regressed = {(change.soc, change.op) for change in opened}
    failing = {(each.soc, each.op) for each in tested if each.status in BLAMED}
    sizes = Counter(dict.fromkeys(alerted, 0))
    for each in tested:
        sizes[each.soc, each.op] += each.count
    ranked = sorted(
        sizes,
        key=lambda pair: (pair not in regressed, pair not in failing, -sizes[pair], str(pair)),
    )
    return {
        (soc, op): (soc, op if rank < OPERATOR_CAP else "other")
        for rank, (soc, op) in enumerate(ranked)
    }


def _add_runs(readings: Readings, track: str, runs: list[Run], latest: LatestResults) -> None:
    ended = [(run.finished_at, run.started_at) for run in runs if run.finished_at]
    finished_at, started_at = max(ended, default=(None, None))
    readings.add("farm_last_run_finished_timestamp_seconds", finished_at, track)
    if finished_at and started_at:
        seconds = (finished_at - started_at).total_seconds()
        readings.add("farm_last_run_duration_seconds", seconds, track)
    success = latest.last_success
    success_at = (success.finished_at or success.started_at) if success else None
    readings.add("farm_last_success_timestamp_seconds", success_at, track)
    readings.add("farm_incomplete_runs", len(latest.incomplete), track)

    tested = latest.results.filter(WAS_TESTED)
    for row in tested.group_by("soc").aggregate([("started_at", "max")]).to_pylist():
        readings.add("farm_last_tested_timestamp_seconds", row["started_at_max"], track, row["soc"])

    _add_ages(readings, track, latest)

    keys = GAUGES["farm_build_info"][0][1:]
    builds = next((run.builds for run in reversed(runs) if run.builds), {})
    for versions in {tuple(build.get(key) for key in keys) for build in builds.values()}:
        readings.add("farm_build_info", 1, track, *versions)


def _add_ages(readings: Readings, track: str, latest: LatestResults) -> None:
    """The median moves with a sweep, and not with a few rows that someone ran by hand."""
    readings.add("farm_stale_cases", latest.stale, track)
    labels = GAUGES["farm_half_tested_timestamp_seconds"][0][1:]
    tested = latest.results.filter(WAS_TESTED)
    groups = tested.group_by(labels).aggregate([("started_at", "list")])
    for number, times in enumerate(groups["started_at_list"]):
        median = times.values.sort()[len(times) // 2].as_py()
        values = (groups[label][number].as_py() for label in labels)
        readings.add("farm_half_tested_timestamp_seconds", median, track, *values)


def _add_verdict(readings: Readings, track: str, store: Store, runs: list[Run]) -> None:
    on_track = [run for run in runs if run.may_be_on(track) and not run.experiment]
    ended = [run for run in on_track if run.state is not State.RUNNING]
    last = verdict_of(store, ended[-1]) if ended else None
    for verdict in Verdict:
        readings.add("farm_last_run_verdict", verdict is last, track, verdict.value)


def _add_live(readings: Readings, track: str, store: Store, latest: LatestResults) -> None:
    written = [time for run, _ in latest.live if (time := store.last_write(run))]
    readings.add("farm_live_runs", len(latest.live), track)
    readings.add("farm_live_planned_cases", sum(run.planned for run, _ in latest.live), track)
    readings.add("farm_live_finished_cases", sum(count for _, count in latest.live), track)
    readings.add("farm_live_progress_timestamp_seconds", min(written, default=0), track)


def _add_devices(readings: Readings, store: Store, socs: set[str]) -> None:
    try:
        devices = withdrawn(store)
    except FarmError as error:
        log.warning("%s", error)
        readings.add("farm_damaged_files", 1)
        return
    for soc in socs:
        readings.add("farm_quarantined_devices", 0, soc)
        readings.add("farm_drained_devices", 0, soc)
    for device in devices:
        readings.add(f"farm_{device.state}_devices", 1, device.soc or "unknown")
