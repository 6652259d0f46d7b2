"""A/B comparisons and bisections, as the list of runs and their own pages show them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import lru_cache
from typing import NamedTuple

from farm.reporting import bisection, comparison
from farm.reporting.dashboard.rendering import packed_rows
from farm.reporting.wording import counted
from farm.store import experiments
from farm.store.experiments import AbRecord, BisectionRecord, CaseChange, DamagedRecord
from farm.store.layout import Store
from farm.store.reading import read_each, read_results
from farm.store.run_names import EXPERIMENT_LABEL
from farm.store.runs import Run, State
from farm.versions import short

_KINDS = AbRecord, BisectionRecord


class ExperimentSummary(NamedTuple):
    verdict: str
    builds: str = ""
    found: str = ""
    targets: Sequence[str] = ()


@dataclass(frozen=True)
class ListedExperiment:
    """An experiment has a record once it has ended, and runs until they are pruned."""

    store: Store
    id: str
    track: str
    started_at: datetime
    runs: Sequence[Run]
    stamp: Hashable
    """That of its record, if it has one."""

    @property
    def name(self) -> str:
        return "A/B" if _kind(self.id) is AbRecord else "Bisection"

    def record(self) -> AbRecord | BisectionRecord | None:
        """Raises DamagedRecord."""
        return _read(self.store, self.id) if self.stamp else None

    @property
    def summary(self) -> ExperimentSummary:
        if self.stamp:
            return _outline(self.store, self.id, self.stamp)[2]
        is_running = any(run.state is State.RUNNING for run in self.runs)
        return ExperimentSummary("running" if is_running else "incomplete")


def listings(store: Store, every_run: Sequence[Run]) -> list[ListedExperiment]:
    """Lists the store's experiments. A record can be large, so only one without runs is read."""
    stamps = {name: at for kind in _KINDS for name, at in experiments.stamps(store, kind).items()}
    runs = defaultdict(list)
    for run in every_run:
        if name := experiment_of(run):
            runs[name].append(run)
    found = []
    for name in stamps | runs:
        if own := runs.get(name):
            track, started_at = own[0].track, own[0].started_at
        else:
            track, started_at, _ = _outline(store, name, stamps[name])
        found.append(ListedExperiment(store, name, track, started_at, own or (), stamps.get(name)))
    return found


def experiment_of(run: Run) -> str | None:
    """A user may give a sweep the same label."""
    name = run.labels.get(EXPERIMENT_LABEL, "")
    is_ours = run.experiment and name.startswith(tuple(f"{kind.prefix}-" for kind in _KINDS))
    return name if is_ours else None


def _kind(record_id: str) -> type[AbRecord | BisectionRecord]:
    return next(kind for kind in _KINDS if record_id.startswith(kind.prefix))


def _read(store: Store, record_id: str) -> AbRecord | BisectionRecord:
    if _kind(record_id) is AbRecord:
        return experiments.read_one(store, AbRecord, record_id)
    return experiments.read_one(store, BisectionRecord, record_id)


@lru_cache(maxsize=65536)
def _outline(
    store: Store, record_id: str, stamp: Hashable
) -> tuple[str, datetime, ExperimentSummary]:
    """A damaged record has no track."""
    try:
        record = _read(store, record_id)
    except DamagedRecord:
        return "", datetime.fromtimestamp(0, timezone.utc), ExperimentSummary("damaged")
    if isinstance(record, AbRecord):
        builds, found = f"{record.b} against {record.a}", comparison.totals(record)
    else:
        commits = list(dict.fromkeys(each.commit for each in record.culprits if each.commit))
        builds, found = f"{record.good}..{record.bad}", "No commit is named"
        if commits:
            many = counted(len(commits), "first bad commit")
            found = many if len(commits) > 1 else f"First bad commit {commits[0]}"
    targets = sorted({each.target_soc for each in _cases(record)})
    summary = ExperimentSummary(record.verdict, short(builds), short(found), targets)
    return record.track, record.started_at, summary


def findings(record: BisectionRecord) -> list[str]:
    return list(dict.fromkeys(map(bisection.finding, record.culprits)))


def remarks(record: AbRecord | BisectionRecord) -> list[str]:
    return record.notes if isinstance(record, AbRecord) else bisection.remarks(record)


def pack(listing: ListedExperiment, record: AbRecord | BisectionRecord) -> dict[str, str]:
    """Each row names its result on the later build, if the store still has that."""
    bad = record.runs.get("B" if isinstance(record, AbRecord) else record.bad)
    columns = ["row_id", "target_soc", "run_id", "soc", "provider", "dtype", "shapes"]
    runs = [run for run in listing.runs if run.run_id == bad]
    results = {
        (row["row_id"], row["target_soc"]): row
        for _, table in read_each(runs, lambda run: read_results(listing.store, run, columns))
        for row in table.to_pylist()
    }
    rows = [
        dict.fromkeys([*columns, "verdict", "commit"])
        | each.model_dump(exclude={"before", "after", "low", "high", "candidates"})
        | results.get((each.row_id, each.target_soc), {})
        for each in _cases(record)
    ]
    return {"compared": packed_rows(rows)}


def _cases(record: AbRecord | BisectionRecord) -> Sequence[CaseChange]:
    return record.cases if isinstance(record, AbRecord) else record.culprits
