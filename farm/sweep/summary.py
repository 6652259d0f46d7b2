"""How a run went, and so whether it may let a pipeline through."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from farm.job.known_failures import KnownFailure
from farm.job.model import Job
from farm.outcome import NOT_RUN, TESTED, Status
from farm.store.layout import Store
from farm.store.reading import read_results
from farm.store.runs import Run, State

Records = list[dict[str, Any]]

_SHOWN = ["case_name", "case_id", "op", "row_id", "soc", "target_soc", "status", "reason"]
_SHOWN += ["diagnosis", "known_failure"]
_COLUMNS = [*_SHOWN, "chip", "judged_by", "flaky", "order_dependent", "latency_us", "speedup"]
_COLUMNS += ["baseline", "device", "provider", "details"]


@dataclass(frozen=True)
class Summary:
    run: Run
    counts: dict[Status, int]
    tested: int
    judged_by_rules: int
    """Of the tested rows. Their verdict is about the row, as no operator ran."""
    chips: list[str]
    providers: list[str]
    failures: Records
    """The rows that fail the run."""
    known: Records
    now_passing: Records
    """Listed as known failures, and passed."""
    expired: list[KnownFailure]
    flaky: Records
    order_dependent: Records
    not_run: Counter[tuple[str, str]]
    """By status and reason."""
    speedups: dict[str, list[float]]
    """By baseline."""
    notes: list[tuple[str, list[str]]]
    """What cases had to say, by name."""
    dumps_left_out: int

    @property
    def incomplete(self) -> bool:
        return self.run.state is not State.COMPLETE or not self.tested

    @property
    def good(self) -> bool:
        return not (self.incomplete or self.failures or self.expired)


def summarise(store: Store, run: Run, job: Job) -> Summary:
    results = read_results(store, run, _COLUMNS)

    def where(condition: pc.Expression, columns: list[str] = _SHOWN) -> Records:
        records: Records = results.filter(condition).select(columns).to_pylist()
        return records

    status, known = pc.field("status"), pc.field("known_failure").is_valid()
    passed, not_run = status == Status.PASSED.value, status.isin(list(map(str, NOT_RUN)))
    bad = ~passed if job.strict else ~passed & ~not_run
    tested = status.isin(list(map(str, TESTED))) | pc.field("latency_us").is_valid()

    on_device = results.filter(pc.field("device") == run.device)
    speedups: dict[str, list[float]] = {}
    for row in where(passed & pc.field("speedup").is_valid(), ["baseline", "speedup"]):
        speedups.setdefault(row["baseline"], []).append(row["speedup"])
    noted = pc.match_substring_regex(pc.field("details"), '"(notes|dumps_over_budget)"')
    details = [(row["case_name"], json.loads(row["details"])) for row in where(noted, _COLUMNS)]
    return Summary(
        run=run,
        counts={Status(name): count for (name,), count in _counts(results, "status").items()},
        tested=len(results.filter(tested)),
        judged_by_rules=len(results.filter(tested & (pc.field("judged_by") == "rules"))),
        chips=sorted(chip for (chip,) in _counts(on_device, "chip") if chip),
        providers=sorted(name for (name,) in _counts(results, "provider")) or [run.provider],
        failures=where(bad & ~known),
        known=where(bad & known),
        now_passing=where(passed & known),
        expired=[entry for entry in job.known_failures if entry.expired],
        flaky=where(pc.field("flaky")),
        order_dependent=where(pc.field("order_dependent")),
        not_run=_counts(results.filter(not_run), "status", "reason"),
        speedups=speedups,
        notes=[(name, detail["notes"]) for name, detail in details if detail.get("notes")],
        dumps_left_out=sum(len(detail.get("dumps_over_budget", ())) for _, detail in details),
    )


def _counts(table: pa.Table, *columns: str) -> Counter[Any]:
    groups = table.group_by(columns).aggregate([([], "count_all")]).to_pylist()
    return Counter({tuple(group[name] for name in columns): group["count_all"] for group in groups})
