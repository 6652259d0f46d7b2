"""What one run found. No other run is read, so the store's size does not matter."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean

import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis import policy
from farm.analysis.latest import WAS_TESTED
from farm.analysis.patterns import Pattern, find_patterns
from farm.enums import StrEnum
from farm.measures import MEASURES, Measure
from farm.outcome import COUNTED_APART, NOT_RUN, TESTED, Status
from farm.store.details import Details
from farm.store.layout import Store
from farm.store.reading import DamagedRun, read_columns, read_regressions
from farm.store.runs import Run, State
from farm.store.schema import KEY, Record

TALLIED = ("soc", "target_soc", "op", "dtype", "kind", "judged_by", "status")

COLUMNS = (
    *("case_name", "case_id", "row_id", "source_file", "source_line", "shapes", *TALLIED),
    *("reason", "diagnosis", "error_ratio", "known_failure", "flaky", "order_dependent"),
    *("latency_us", "latency_spread_us", "timing_method", "disturbed", "peak_memory_bytes"),
    *("baseline", "baseline_latency_us", "speedup", "provider", "device_id"),
)
"""What a report's lists give of each result."""

_BRIEF = (*TALLIED, "known_failure", "latency_us", "final")

_IS_KNOWN = pc.field("known_failure").is_valid()


@dataclass(frozen=True)
class StatusCount:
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
    """These rows were judged by our rules, which check the row and not the operator.

    The rate omits them.
    """
    self_checked: int
    """They passed against a golden from the very call under test. The rate omits them too."""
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


class Verdict(StrEnum):
    """How a run went. Every output shows this one."""

    PASSED = "passed"
    FAILED = "failed"
    INCOMPLETE = "incomplete"
    NOTHING_TESTED = "nothing tested"


class RowVerdict(StrEnum):
    """What one result means for its run."""

    PASSED = "passed"
    FAILS_THE_RUN = "fails the run"
    KNOWN_FAILURE = "known failure"
    NOT_RUN = "not run"


class Report:
    """Reads the run once. Each part is worked out when it is first asked for."""

    def __init__(self, store: Store, run: Run, *, brief: bool = False) -> None:
        """A `brief` report is quicker, and has only the verdict and the counts."""
        self.store = store
        self._columns = list(dict.fromkeys([*COLUMNS, *(m.column for m in MEASURES.values())]))
        more = ["chip", "device", "details", "purpose", "stands", "final", "verdict_reused"]
        self._attempts = read_columns(store, run, _BRIEF if brief else [*self._columns, *more])
        self._results = self._attempts.filter(self._attempts["final"])
        if not brief:
            order = [("source_file", "ascending"), ("source_line", "ascending")]
            self._results = self._results.sort_by(order)
        self.run = run.holding(len(self._results))

    # The verdict

    @property
    def verdict(self) -> Verdict:
        if self.run.state is not State.COMPLETE:
            return Verdict.INCOMPLETE
        if not self.tested:
            return Verdict.NOTHING_TESTED
        return Verdict.FAILED if self.problems else Verdict.PASSED

    @cached_property
    def problems(self) -> list[str]:
        """Says why the run did not pass. It is empty only for a run that passed."""
        failing = len(self._results.filter(self._judged_as(RowVerdict.FAILS_THE_RUN)))
        rows = [f"{failing:,} {'row' if failing == 1 else 'rows'} did not pass"] if failing else []
        opened = self.run.opened_regressions
        changes = [f"the sweep opened {opened:,} regression{'s' * (opened > 1)}"] if opened else []
        return rows + changes + self.problems_of_the_sweep

    @cached_property
    def problems_of_the_sweep(self) -> list[str]:
        """Returns the problems that belong to no single row."""
        problems = [
            f"the known failure {entry['case']} ({entry['reason']}) expired on {entry['expires']}"
            for entry in self.expired
        ]
        if self.run.state is not State.COMPLETE:
            problems.append(f"the sweep is incomplete: {self.run.stopped_by or 'it is running'}")
        elif not self.tested:
            problems.append("the sweep tested nothing")
        return problems

    def row_verdict(self, status: str, known_failure: str | None) -> RowVerdict:
        if status == Status.PASSED:
            return RowVerdict.PASSED
        if status in NOT_RUN and not self.run.job.get("strict"):
            return RowVerdict.NOT_RUN
        return RowVerdict.FAILS_THE_RUN if known_failure is None else RowVerdict.KNOWN_FAILURE

    @cached_property
    def regressions(self) -> list[Record]:
        """Returns the regressions that the sweep opened, as they were when it ended."""
        return read_regressions(self.store, self.run)

    @cached_property
    def expired(self) -> list[Record]:
        """Returns the job's known failures that had expired on the day when the run ended."""
        day = (self.run.finished_at or self.run.started_at).astimezone().date().isoformat()
        return [entry for entry in self.run.job.get("known_failures", ()) if entry["expires"] < day]

    # Counts

    @cached_property
    def counts(self) -> dict[str, int]:
        return {s.value: sum(t.count for t in self._tallies if t.status == s) for s in Status}

    @cached_property
    def tested(self) -> int:
        """Counts the rows that were judged. A row that was only timed counts too."""
        return len(self._results.filter(WAS_TESTED | pc.field("latency_us").is_valid()))

    @property
    def judged_by_rules(self) -> int:
        return len(self._results.filter(WAS_TESTED & (pc.field("judged_by") == "rules")))

    @property
    def self_checked(self) -> int:
        return len(self._results.filter(WAS_TESTED & (pc.field("judged_by") == "itself")))

    @property
    def verdicts_reused(self) -> int:
        return len(self._results.filter(pc.field("verdict_reused")))

    @property
    def pass_rates(self) -> dict[str, list[PassRate]]:
        return {by: pass_rates(self._tallies, by) for by in ("op", "dtype", "soc")}

    @property
    def not_run(self) -> Counter[tuple[str, str]]:
        """Counts the rows that did not run, by status and reason."""
        rows = self._results.filter(pc.field("status").isin(list(map(str, NOT_RUN))))
        return Counter(zip(rows["status"].to_pylist(), rows["reason"].to_pylist(), strict=True))

    @property
    def chips(self) -> list[str]:
        chips = self._results.filter(pc.field("device") == self.run.device)["chip"]
        return sorted(chips.drop_null().unique().to_pylist())

    @property
    def providers(self) -> list[str]:
        names = self._results["provider"].drop_null().unique().to_pylist()
        return sorted(names) or [self.run.provider]

    # Rows

    @cached_property
    def failures(self) -> list[Record]:
        return self._where(self._judged_as(RowVerdict.FAILS_THE_RUN))

    @property
    def known_failures(self) -> list[Record]:
        return self._where(self._judged_as(RowVerdict.KNOWN_FAILURE))

    @property
    def now_passing(self) -> list[Record]:
        """Returns the rows that are listed as known failures, and passed."""
        return self._where(self._judged_as(RowVerdict.PASSED) & _IS_KNOWN)

    @property
    def flaky(self) -> list[Record]:
        return self._where(pc.field("flaky"))

    @property
    def order_dependent(self) -> list[Record]:
        return self._where(pc.field("order_dependent"))

    @property
    def patterns(self) -> list[Pattern]:
        return find_patterns(self.store, self.run) if self.failures else []

    def measured(self, measure: Measure) -> list[Record]:
        return self._where(pc.field(measure.column).is_valid())

    @property
    def speedups(self) -> list[Speedup]:
        return speedups(self._where(pc.field("speedup").is_valid()))

    @property
    def disturbed(self) -> int:
        """Counts the timings that cannot be trusted, since something else used the device."""
        return len(self._results.filter(pc.field("disturbed") & pc.field("latency_us").is_valid()))

    @property
    def slow_cards(self) -> list[SlowCard]:
        return _slow_cards(self._attempts)

    @cached_property
    def detailed(self) -> list[tuple[Record, Details]]:
        """Returns the rows that have notes, build stages or dumps that were left out."""
        has_some = pc.match_substring_regex(pc.field("details"), '"(notes|stages|dumps_over_bud)')
        rows = self._results.filter(has_some).select([*self._columns, "details"]).to_pylist()
        return [(row, Details.of(row.pop("details"))) for row in rows]

    @cached_property
    def _tallies(self) -> list[StatusCount]:
        return tally(self._results)

    def _judged_as(self, verdict: RowVerdict) -> pc.Expression:
        def statuses(known: str | None) -> pc.Expression:
            chosen = [s.value for s in Status if self.row_verdict(s, known) is verdict]
            return pc.field("status").isin(pa.array(chosen, pa.string()))

        return (_IS_KNOWN & statuses("known")) | (~_IS_KNOWN & statuses(None))

    def _where(self, condition: pc.Expression) -> list[Record]:
        return list(self._results.filter(condition).select(self._columns).to_pylist())


def verdict_of(store: Store, run: Run) -> Verdict | None:
    """Returns None for a run that is damaged."""
    try:
        return Report(store, run).verdict
    except DamagedRun:
        return None


def tally(results: pa.Table) -> list[StatusCount]:
    groups = results.group_by(list(TALLIED), use_threads=False).aggregate([([], "count_all")])
    return [StatusCount(count=group.pop("count_all"), **group) for group in groups.to_pylist()]


def pass_rates(tallies: Iterable[StatusCount], by: str) -> list[PassRate]:
    groups: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for each in tallies:
        counts = groups[getattr(each, by) or "", each.soc or "", each.target_soc or ""]
        is_apart = each.judged_by in COUNTED_APART and each.status in TESTED
        judge = f"{each.judged_by}_" if is_apart else ""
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
            self_checked=counts["itself_tested"],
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
