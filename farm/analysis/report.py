"""What one run found. No other run is read, so the store's size does not matter."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import geometric_mean

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis import policy
from farm.analysis.patterns import Pattern, find_patterns
from farm.outcome import NOT_RUN, TESTED, Status
from farm.store.layout import Store
from farm.store.reading import read_columns
from farm.store.runs import Run, State
from farm.store.schema import KEY, Record

TALLIED = ("soc", "target_soc", "op", "dtype", "kind", "judged_by", "status")

COLUMNS = (
    *("case_name", "case_id", "row_id", "source_file", "source_line", "shapes", *TALLIED),
    *("reason", "diagnosis", "error_ratio", "known_failure", "flaky", "order_dependent"),
    *("latency_us", "latency_spread_us", "timing_method", "disturbed", "peak_memory_bytes"),
    *("baseline", "baseline_latency_us", "speedup", "cycles", "provider", "device_id"),
)
"""What a report's lists give of each result."""


@dataclass(frozen=True)
class Tally:
    soc: str
    target_soc: str
    op: str
    dtype: str | None
    kind: str
    judged_by: str | None
    status: str
    count: int


@dataclass(frozen=True)
class PassRate:
    name: str
    soc: str
    target_soc: str
    passed: int
    tested: int
    pass_rate: float | None
    rules_passed: int
    rules_tested: int
    """Judged by our rules. They check the row and not the operator, so the rate omits them."""
    skipped: int
    unsupported: int
    invalid: int
    error: int


@dataclass(frozen=True)
class Speedup:
    op: str
    soc: str
    baseline: str
    cases: int
    geomean: float


@dataclass(frozen=True)
class SlowCard:
    """A card on which cases looked slower than their history, and were not on another."""

    device_id: str
    cases: int
    slowdown: float


@dataclass(frozen=True)
class Report:
    run: Run
    counts: dict[str, int]
    pass_rates: dict[str, list[PassRate]]
    """By `op`, by `dtype` and by `soc`."""
    failures: list[Record]
    known_failures: list[Record]
    flaky: list[Record]
    order_dependent: list[Record]
    patterns: list[Pattern]
    timings: list[Record]
    speedups: list[Speedup]
    slow_cards: list[SlowCard]
    cycles: list[Record]
    builds: list[Record]
    """With their `stages` and `notes`."""

    @property
    def conclusive(self) -> bool:
        """The run is complete and tested something."""
        return self.run.state is State.COMPLETE and any(self.counts[status] for status in TESTED)

    @property
    def passed(self) -> bool:
        left_out = self.run.job.get("strict") and any(self.counts[status] for status in NOT_RUN)
        return self.conclusive and not self.failures and not left_out


def build_report(store: Store, run: Run) -> Report:
    attempts = read_columns(store, run, [*COLUMNS, "details", "purpose", "stands", "final"])
    results = attempts.filter(attempts["final"]).sort_by(
        [("source_file", "ascending"), ("source_line", "ascending")]
    )

    def where(condition: pc.Expression) -> list[Record]:
        return list(results.filter(condition).select(COLUMNS).to_pylist())

    tallies = tally(results)
    failed = ~pc.field("status").isin([status.value for status in (Status.PASSED, *NOT_RUN)])
    failures = where(failed & pc.field("known_failure").is_null())
    timings = where(pc.field("latency_us").is_valid())
    return Report(
        run=run,
        counts={s.value: sum(t.count for t in tallies if t.status == s) for s in Status},
        pass_rates={by: pass_rates(tallies, by) for by in ("op", "dtype", "soc")},
        failures=failures,
        known_failures=where(failed & pc.field("known_failure").is_valid()),
        flaky=where(pc.field("flaky")),
        order_dependent=where(pc.field("order_dependent")),
        patterns=find_patterns(store, run) if failures else [],
        timings=timings,
        speedups=speedups(timings),
        slow_cards=_slow_cards(attempts),
        cycles=where(pc.field("cycles").is_valid()),
        builds=_builds(results),
    )


def tally(results: pa.Table) -> list[Tally]:
    groups = results.group_by(list(TALLIED), use_threads=False).aggregate([([], "count_all")])
    return [Tally(count=group.pop("count_all"), **group) for group in groups.to_pylist()]


def pass_rates(tallies: Iterable[Tally], by: str) -> list[PassRate]:
    groups: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for each in tallies:
        counts = groups[getattr(each, by) or "", each.soc or "", each.target_soc or ""]
        judge = "rules_" if each.judged_by == "rules" and each.status in TESTED else ""
        counts[judge + each.status] += each.count
        counts[judge + "tested"] += each.count * (each.status in TESTED)
    return [
        PassRate(
            *key,
            passed=counts["passed"],
            tested=counts["tested"],
            pass_rate=counts["passed"] / counts["tested"] if counts["tested"] else None,
            rules_passed=counts["rules_passed"],
            rules_tested=counts["rules_tested"],
            skipped=counts["skipped"],
            unsupported=counts["unsupported"],
            invalid=counts["invalid"],
            error=counts["error"],
        )
        for key, counts in sorted(groups.items())
    ]


def speedups(timings: Iterable[Record]) -> list[Speedup]:
    groups = defaultdict(list)
    for row in timings:
        if row["status"] == Status.PASSED and (row["speedup"] or 0) > 0:
            groups[row["op"], row["soc"], row["baseline"] or ""].append(row["speedup"])
    return [Speedup(*key, len(of), geometric_mean(of)) for key, of in sorted(groups.items())]


def _slow_cards(attempts: pa.Table) -> list[SlowCard]:
    def measured(condition: pc.Expression) -> pa.Table:
        timed = attempts.filter(condition & pc.field("stands") & (pc.field("latency_us") > 0))
        return timed.select([*KEY, "device_id", "latency_us"])

    second = measured(pc.field("purpose") == "confirm").to_pylist()
    again = {tuple(row[name] for name in KEY): row for row in second}
    slowdowns = defaultdict(list)
    for first in measured(~pc.field("final")).to_pylist():
        other = again.get(tuple(first[name] for name in KEY))
        if other and other["device_id"] != first["device_id"]:
            ratio = first["latency_us"] / other["latency_us"]
            if ratio > 1 + policy.CARD_DIFFERENCE:
                slowdowns[first["device_id"]].append(ratio)
    cards = [SlowCard(card, len(of), geometric_mean(of)) for card, of in slowdowns.items()]
    return sorted(cards, key=lambda card: -card.cases)


def _builds(results: pa.Table) -> list[Record]:
    candidates = results.filter(pc.match_substring(results["details"], '"stages":'))
    builds = []
    for row in candidates.select([*COLUMNS, "details"]).to_pylist():
        details = json.loads(row.pop("details"))
        if "stages" in details:
            builds.append(row | {"stages": details["stages"], "notes": details.get("notes", [])})
    return builds
