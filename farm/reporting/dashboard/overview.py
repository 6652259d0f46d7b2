"""What the first view of a track, or of one run, says."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis import roofline
from farm.analysis.changes import Change
from farm.analysis.gaps import unmeasured
from farm.analysis.history import Series
from farm.analysis.latest import LatestResults
from farm.analysis.per_case import case_columns
from farm.analysis.report import TALLIED, PassRate, Report, Speedup, pass_rates, speedups, tally
from farm.errors import FarmError
from farm.outcome import Status
from farm.reporting.dashboard import cases
from farm.reporting.dashboard.groups import Group, count_cases, groups_of
from farm.reporting.dashboard.socs import Pairs, pair_socs
from farm.reporting.dashboard.track import Track
from farm.reporting.wording import caveats, counted, place
from farm.store.devices import withdrawn
from farm.store.runs import Run, State
from farm.store.schema import Record

COLUMNS = (
    *cases.LISTED,
    *TALLIED,
    "known_failure",
    "baseline",
    "bound",
    "roofline_share",
    "disturbed",
)
"""Comparing two SoCs takes those of `case_columns` too."""

ROWS = 8
"""Of each list of cases. The rest are a link away."""


class Notice(NamedTuple):
    tone: str
    text: str
    command: str = ""


class Stale(NamedTuple):
    """The rows of one SoC and target that later sweeps have not run."""

    rows: int
    started_at: datetime
    """That of the newest of their runs."""


def columns() -> list[str]:
    return list(dict.fromkeys([*COLUMNS, *case_columns()]))


@dataclass(frozen=True)
class Overview:
    """The parts that the pages of a track and of a run share."""

    track: Track
    results: pa.Table
    regressions: list[Change]
    stale_runs: Sequence[Run] = ()

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.results["status"].to_pylist())

    @cached_property
    def groups(self) -> list[Group]:
        return groups_of(self.track.past, self.regressions)

    @cached_property
    def current_runs(self) -> set[str]:
        ids = set(self.results["run_id"].unique().to_pylist())
        return ids - {run.run_id for run in self.stale_runs}

    @cached_property
    def providers(self) -> int:
        return len(self.results["provider"].unique())

    @property
    def failing(self) -> int:
        return sum(self.counts[status] for status in cases.FAILING)

    @cached_property
    def failures(self) -> list[Record]:
        rows = self.results.filter(pc.field("status").isin(cases.FAILING))
        order = pc.sort_indices(rows["known_failure"].is_valid())
        return list(rows.take(order[:ROWS]).to_pylist())

    @cached_property
    def rates(self) -> list[PassRate]:
        """By operator and SoC, those with the most failures first."""
        rates = pass_rates(tally(self.results), "op")
        rates = [rate for rate in rates if rate.tested or rate.rules_tested or rate.self_checked]
        return sorted(rates, key=lambda r: r.passed + r.rules_passed - r.tested - r.rules_tested)

    @cached_property
    def speedups(self) -> list[tuple[str, Speedup]]:
        """Each with its provider, the slowest first."""
        by_provider = defaultdict(list)
        timed = self.results.select(["provider", "op", "soc", "baseline", "status", "speedup"])
        for row in timed.filter(pc.is_finite(pc.field("speedup"))).to_pylist():
            by_provider[row["provider"]].append(row)
        means = [(name, mean) for name, rows in by_provider.items() for mean in speedups(rows)]
        return sorted(means, key=lambda pair: pair[1].geomean)

    @cached_property
    def pairs(self) -> Pairs | None:
        return pair_socs(self.results)

    @cached_property
    def limits(self) -> pa.Table:
        """The cases of the roofline. Each has its place in `results` as `row`."""
        places = pa.array(range(len(self.results)), pa.int64())
        return roofline.ranking(self.results.append_column("row", places))

    def stale(self, **equal: str) -> dict[str, Stale]:
        """Returns the stale rows that have these values, by their SoC and target."""
        found: dict[str, Stale] = {}
        for row in self._stale:
            if equal.items() <= row.items():
                name = place(Series("", row["soc"] or "", row["target_soc"] or "", ""))
                rows, at = found.get(name, (0, row["started_at_max"]))
                found[name] = Stale(rows + row["count_all"], max(at, row["started_at_max"]))
        return found

    @cached_property
    def _stale(self) -> list[Record]:
        ids = pa.array([run.run_id for run in self.stale_runs], pa.string())
        groups = self.results.filter(pc.field("run_id").isin(ids)).group_by(
            ["soc", "target_soc", "op"], use_threads=False
        )
        return list(groups.aggregate([([], "count_all"), ("started_at", "max")]).to_pylist())


def track_headline(overview: Overview, latest: LatestResults) -> str:
    new = [change for change in overview.regressions if change.run_id in overview.current_runs]
    old = len(overview.regressions) - len(new)
    news = {
        "a sweep is incomplete": latest.incomplete,
        "some results cannot be read": _damaged(overview.track, latest),
        f"{counted(count_cases(new), 'case')} got worse in the latest sweep": new,
        f"{counted(old, 'earlier regression')} still open": old,
        f"{counted(overview.failing, 'row')} not passing": overview.failing,
        "a sweep is running": latest.live,
        "the search for regressions is not finished": not overview.track.is_searched,
    }
    headline = ", ".join(text for text, holds in news.items() if holds).capitalize()
    headline = headline or f"Nothing broke: {counted(overview.counts[Status.PASSED], 'row')} passed"
    return headline + f", {counted(latest.stale, 'row')} stale" * bool(latest.stale)


def track_notices(overview: Overview, latest: LatestResults) -> Iterator[Notice]:
    track = overview.track
    earlier = " The other rows show their earlier results." if latest.last_success else ""
    for run, finished in latest.live:
        yield Notice(
            "plain", f"Sweep {run.run_id} has reached {_progress(run, finished)}.{earlier}"
        )
    for run in latest.incomplete[:ROWS]:
        if run.state is State.COMPLETE:
            text = f"Sweep {run.run_id} tested nothing."
        else:
            text = f"Sweep {run.run_id} stopped early: {run.stopped_by}."
        yield Notice("bad", text + earlier, f"farm report {shlex.quote(run.run_id)}")
    if damaged := _damaged(track, latest):
        yield Notice("bad", f"These runs are damaged, and are left out: {', '.join(damaged)}.")
    if names := unmeasured(latest.results, track.past.track_changes.gaps):
        text = f"Unmeasured, as each recent timing was disturbed: {counted(len(names), 'case')}."
        yield Notice("warn", text, f"farm regressions --track {shlex.quote(track.name)}")
    for name, (rows, started_at) in overview.stale().items():
        days = counted((track.last_run.started_at - started_at).days, "day")
        when = f"{started_at:%Y-%m-%d}, {days} before the last run"
        yield Notice("warn", f"Stale: {counted(rows, 'row')} of {name} last ran on {when}.")
    try:
        if cards := [d.device_id for d in withdrawn(track.store) if d.state == "quarantined"]:
            yield Notice("warn", f"In quarantine: {', '.join(cards)}.", "farm info")
    except FarmError as error:
        yield Notice("bad", f"{error}.")


def run_headline(report: Report) -> str:
    if report.run.state is State.RUNNING:
        return f"The sweep has reached {_progress(report.run, sum(report.counts.values()))}"
    text = ", ".join(report.problems) or f"{counted(report.counts[Status.PASSED], 'row')} passed"
    return text[0].upper() + text[1:]


def run_notices(report: Report) -> list[Notice]:
    return [Notice("plain", f"{text}.") for text in caveats(report)]


def _progress(run: Run, finished: int) -> str:
    return f"{finished:,} of {counted(run.planned, 'row')}"


def _damaged(track: Track, latest: LatestResults) -> list[str]:
    runs = (*latest.damaged, *track.past.track_changes.damaged, *track.unreadable)
    return sorted({run.run_id for run in runs})
