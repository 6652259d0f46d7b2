"""What the dashboard's first page says."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.changes import Change, ChangeKind
from farm.analysis.compare import SocComparison, compare
from farm.analysis.gaps import unmeasured
from farm.analysis.latest import STALE, LatestResults
from farm.analysis.regressions import series_of
from farm.analysis.report import (
    TALLIED,
    PassRate,
    Speedup,
    Verdict,
    pass_rates,
    speedups,
    tally,
    verdict_of,
)
from farm.errors import FarmError
from farm.outcome import Status
from farm.reporting.dashboard.cases import FAILING
from farm.reporting.dashboard.past import Past
from farm.reporting.wording import counted
from farm.socs import Soc
from farm.store.devices import withdrawn
from farm.store.layout import Store
from farm.store.runs import Run, State


class Failure(NamedTuple):
    case_id: str
    soc: str
    target_soc: str
    provider: str
    row_id: str
    case_name: str
    status: str
    reason: str
    diagnosis: str
    known_failure: str


COLUMNS = (*TALLIED, *Failure._fields, "speedup", "baseline", "run_id")

_COMPARED = Soc.ASCEND_910B.value, Soc.ASCEND_950.value

_GROUPS = 10
_ROWS = 8
"""Of each list of cases. The rest are a link away."""

_SPARK_POINTS = 24


class Notice(NamedTuple):
    tone: str
    text: str
    command: str = ""


@dataclass(frozen=True)
class Group:
    """Open regressions with one likely cause."""

    name: str
    started_at: datetime
    is_new: bool
    """It started in a sweep whose results are still the latest."""
    suspects: list[str]
    size: int
    shown: list[tuple[Change, list[float]]]
    """The worst, each with its recent values scaled to lie between 0 and 1."""


@dataclass(frozen=True)
class Overview:
    run: Run
    verdict: Verdict | None
    """Of that run. None if it cannot be read."""
    other_runs: int
    """Those whose results are still the latest of their SoC, provider or kind."""
    headline: str
    notices: list[Notice]
    counts: Counter[str]
    regressed: Counter[str]
    """Cases, by the kind of change."""
    groups: list[Group]
    more_groups: int
    failing: int
    failures: list[Failure]
    rates: list[PassRate]
    """By operator and SoC, those with the most failures first."""
    speedups: list[tuple[str, Speedup]]
    """Each with its provider, the slowest first."""
    comparison: SocComparison | None


def summarise(store: Store, run: Run, latest: LatestResults, past: Past) -> Overview:
    results, opened = latest.results, past.track_changes.open
    tallies = tally(results)
    counts: Counter[str] = Counter()
    for each in tallies:
        counts[each.status] += each.count
    failures = results.select(Failure._fields).filter(pc.field("status").isin(FAILING))
    failures = failures.take(pc.sort_indices(failures["known_failure"].is_valid()))
    latest_runs = set(results["run_id"].unique().to_pylist())
    by_group = defaultdict(list)
    for change in opened:
        by_group[change.group].append(change)
    rates = [r for r in pass_rates(tallies, "op") if r.tested or r.rules_tested or r.self_checked]
    unreadable = store.unreadable(run.track)
    damaged = sorted(
        {r.run_id for r in (*latest.damaged, *past.track_changes.damaged, *unreadable)}
    )
    return Overview(
        run=run,
        verdict=verdict_of(store, run),
        other_runs=len(latest_runs - {run.run_id}),
        headline=_headline(
            latest, counts[Status.PASSED], len(failures), opened, latest_runs, damaged
        ),
        notices=list(_notices(store, latest, past, damaged)),
        counts=counts,
        regressed=Counter(kind for kind, _ in {(c.kind, series_of(c)) for c in opened}),
        groups=[_group(of, latest_runs, past) for of in list(by_group.values())[:_GROUPS]],
        more_groups=max(0, len(by_group) - _GROUPS),
        failing=len(failures),
        failures=[
            Failure(*(text or "" for text in row.values())) for row in failures[:_ROWS].to_pylist()
        ],
        rates=sorted(rates, key=lambda r: r.passed + r.rules_passed - r.tested - r.rules_tested),
        speedups=_speedups(results),
        comparison=compare(results, *_COMPARED)
        if set(_COMPARED) <= {r.soc for r in rates}
        else None,
    )


def _headline(
    latest: LatestResults,
    passed: int,
    failing: int,
    opened: list[Change],
    latest_runs: set[str],
    damaged: list[str],
) -> str:
    new = {series_of(change) for change in opened if change.run_id in latest_runs}
    old = {series_of(change) for change in opened} - new
    news = {
        "a sweep is incomplete": latest.incomplete,
        "some results cannot be read": damaged,
        f"{counted(len(new), 'case')} got worse in the latest sweep": new,
        f"{counted(len(old), 'earlier regression')} still open": old,
        f"{counted(failing, 'row')} not passing": failing,
        "a sweep is running": latest.live,
    }
    headline = ", ".join(text for text, holds in news.items() if holds).capitalize()
    return headline or f"Nothing broke: {counted(passed, 'row')} passed"


def _notices(
    store: Store, latest: LatestResults, past: Past, damaged: list[str]
) -> Iterator[Notice]:
    earlier = " The other rows show their earlier results." if latest.last_success else ""
    for run, finished in latest.live:
        progress = f"{finished:,} of {counted(run.planned, 'row')}"
        yield Notice("plain", f"Sweep {run.run_id} has reached {progress}.{earlier}")
    for run in latest.incomplete[:_ROWS]:
        if run.state is State.COMPLETE:
            text = f"Sweep {run.run_id} tested nothing."
        else:
            text = f"Sweep {run.run_id} stopped early: {run.stopped_by}."
        yield Notice("bad", text + earlier, f"farm report {shlex.quote(run.run_id)}")
    if damaged:
        yield Notice("bad", f"These runs are damaged, and are left out: {', '.join(damaged)}.")
    if cases := unmeasured(latest.results, past.track_changes.gaps):
        text = f"Unmeasured, as each recent timing was disturbed: {counted(len(cases), 'case')}."
        yield Notice("warn", text, f"farm regressions --track {shlex.quote(past.runs[-1].track)}")
    if latest.stale:
        age = f"more than {STALE.days} days older than the last run"
        yield Notice("warn", f"Stale, as their results are {age}: {counted(latest.stale, 'row')}.")
    try:
        if cards := [each.device_id for each in withdrawn(store) if each.state == "quarantined"]:
            yield Notice("warn", f"In quarantine: {', '.join(cards)}.", "farm info")
    except FarmError as error:
        yield Notice("bad", f"{error}.")


def _speedups(results: pa.Table) -> list[tuple[str, Speedup]]:
    by_provider = defaultdict(list)
    timed = results.select(["provider", "op", "soc", "baseline", "status", "speedup"])
    for row in timed.filter(pc.is_finite(pc.field("speedup"))).to_pylist():
        by_provider[row["provider"]].append(row)
    means = [(provider, mean) for provider, rows in by_provider.items() for mean in speedups(rows)]
    return sorted(means, key=lambda pair: pair[1].geomean)


def _group(changes: list[Change], latest_runs: set[str], past: Past) -> Group:
    suspects = Counter(suspect for change in changes for suspect in change.suspects)
    return Group(
        name=changes[0].group,
        started_at=min(change.started_at for change in changes),
        is_new=any(change.run_id in latest_runs for change in changes),
        suspects=[suspect for suspect, _ in suspects.most_common(3)],
        size=len(changes),
        shown=[(change, _spark(change, past)) for change in sorted(changes, key=_gravity)[:_ROWS]],
    )


def _gravity(change: Change) -> tuple[int, float]:
    """Sorts new failures first, then errors, then slowdowns, and of each the largest."""
    share = 0 if change.kind is ChangeKind.STATUS else float(change.before) / float(change.after)
    return list(ChangeKind).index(change.kind), share


def _spark(change: Change, past: Past) -> list[float]:
    values = past.values(change)[-_SPARK_POINTS:]
    low, high = min(values), max(values)
    return [(value - low) / (high - low) if high > low else 1 for value in values]
