"""Bisecting a group of regressions, between the commits of the runs before and after it began."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from farm.analysis import policy
from farm.analysis.bisected import FIRST_BAD
from farm.analysis.changes import Change
from farm.analysis.regressions import read_changes
from farm.builds.bisecting import BisectionPlan, bisect, plan_bisection
from farm.errors import FarmError
from farm.job.model import Job
from farm.job.reading import Fields, assemble
from farm.outcome import NOT_RUN
from farm.store import experiments
from farm.store.experiments import BisectionRecord, Culprit
from farm.store.layout import Store
from farm.store.reading import read_each, read_regressions, read_results
from farm.store.runs import Run
from farm.sweep.launch import Cluster
from farm.sweep.stopping import Stop
from farm.versions import DIRTY

log = logging.getLogger(__name__)

_NOT_IN_REPOSITORY = "the two commits do not differ in this, so the cause is not in the repository"


@dataclass(frozen=True)
class GroupPlan:
    changes: Sequence[Change]
    plan: BisectionPlan


def changes_of_group(store: Store, group: str, track: str | None) -> list[Change]:
    """Looks on every track, unless one is named."""
    for name, runs in store.tracks().items():
        if track in (None, name):
            changes = [each for each in read_changes(store, runs).changes if each.group == group]
            if worse := [each for each in changes if each.state != "improvement"]:
                return [each for each in worse if each.is_open] or worse
    raise FarmError(
        f"{store.root} has no group of regressions {group!r}; `farm regressions` lists them. "
        "For a range of commits, write `farm bisect JOB GOOD BAD`"
    )


def plan_group(
    store: Store, changes: Sequence[Change], flags: Fields, stopped: Callable[[], object] = bool
) -> GroupPlan:
    """The job is that of the run which first showed the regressions. Raises FarmError."""
    runs = store.runs(changes[0].track)
    affected = [run for run in runs if run.run_id in {change.run_id for change in changes}]
    ids = frozenset(change.case_id for change in changes)
    before = _last_with(store, runs[: runs.index(affected[0])], ids)
    own = {"soc": sorted({change.target_soc for change in changes}), "commit": None}
    job: Job = assemble([], flags, affected[-1].job | own)
    if job.source is None:
        raise FarmError(
            f"the job of run {affected[-1].run_id} has no `source`, so its commits cannot be "
            "built; with a job that has one, write `farm bisect JOB GOOD BAD`"
        )
    job = job.model_copy(update={"select": job.select.model_copy(update={"case_ids": ids})})
    good, bad = (_commit(run) for run in (before, affected[-1]))
    return GroupPlan(changes, plan_bisection(job, store, good, bad, stopped))


def bisect_group(
    group: GroupPlan, cluster: Cluster, stop: Stop, threshold: float
) -> BisectionRecord:
    """Adds a record without a commit for each regression that the two commits do not show."""
    changes = {(each.case_id, each.target_soc, each.kind.value): each for each in group.changes}
    record = bisect(group.plan, cluster, stop, threshold, changes)
    record.group = group.changes[0].group
    if record.stopped_by or record.doubts:
        return record
    for each in (*record.culprits, *record.undecided):
        changes.pop((each.case_id, each.target_soc, each.kind), None)
    record.culprits += map(_outside, changes.values())
    if changes:
        suspects = _other_suspects(list(changes.values())) or "none is recorded"
        record.notes.append(f"The other suspects: {suspects}")
    return record


def bisect_new(
    store: Store, run: Run, minutes: float, cluster: Cluster, stop: Stop
) -> list[BisectionRecord]:
    """Bisects the groups that a sweep has opened. Nothing that goes wrong changes its verdict."""
    stop.end_by(datetime.now() + timedelta(minutes=minutes))
    opened = {each["group"] for each in read_regressions(store, run)}
    changes = read_changes(store, store.runs(run.track)).open
    records = []
    for name in dict.fromkeys(each.group for each in changes if each.group in opened):
        try:
            members = [each for each in changes if each.group == name]
            group = plan_group(store, members, {}, lambda: stop.reason)
            records.append(bisect_group(group, cluster, stop, policy.SMALLEST_SLOWDOWN))
            experiments.save(store, records[-1])
        except (FarmError, OSError) as error:
            log.warning("group %s was not bisected: %s", name, error)
    return records


def _last_with(store: Store, runs: Sequence[Run], case_ids: frozenset[str]) -> Run:
    """Returns the latest run since which each of the cases has had a result."""

    def ran(run: Run) -> set[str]:
        rows = read_results(store, run, ["case_id", "status"]).to_pylist()
        return {row["case_id"] for row in rows if row["status"] not in NOT_RUN}

    missing, last = set(case_ids), None
    for run, found in read_each(runs[::-1], ran):
        if missing & found:
            missing, last = missing - found, run
        if not missing:
            break
    if last is None:
        raise FarmError("the store no longer has a run from before these regressions")
    return last


def _commit(run: Run) -> str:
    if commit := run.labels.get("commit"):
        return commit.removesuffix(DIRTY)
    raise FarmError(f"run {run.run_id} has no commit; write `farm bisect JOB GOOD BAD`")


def _outside(change: Change) -> Culprit:
    names = ("case_name", "kind", "op", "case_id", "target_soc", "before", "after", "unit")
    fields = {name: getattr(change, name) for name in names}
    return Culprit(**fields, change=str(change), note=_NOT_IN_REPOSITORY)


def _other_suspects(changes: Sequence[Change]) -> str:
    suspects = dict.fromkeys(suspect for change in changes for suspect in change.suspects)
    others = [each for each in suspects if not each.startswith(("commit ", FIRST_BAD))]
    if any(DIRTY in each for each in suspects):
        others.insert(0, "changes that were not committed")
    return "; ".join(others)
