"""`farm bisect`: the first bad commit of each row that is worse at the end of a range."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from farm.builds.comparing import case_comparisons, case_fields, criteria_for, unloaded_builds
from farm.builds.experiment import Experiment, prepare_experiment
from farm.builds.judging import Judgement, Strictness, judge_row
from farm.builds.questions import Answer, TargetRow, together
from farm.builds.search import CommitGraph, Search, SearchFinding, SharedProgress
from farm.builds.variants import Variant, builder_of
from farm.cases.identity import case_id
from farm.errors import FarmError, Incomplete
from farm.execution.building.repository import Commit, Revision
from farm.execution.building.source import Builder
from farm.job.model import Job
from farm.reporting.wording import counted
from farm.settings import effects
from farm.store.experiments import BisectionRecord, Culprit, PairVerdict, ProgressFile
from farm.store.layout import Store
from farm.sweep.launch import Cluster
from farm.sweep.preparation import Prepared
from farm.sweep.stopping import Stop
from farm.versions import short

log = logging.getLogger(__name__)

_LEADERS = 4
"""The count of searches that may ask for new builds. The others then try what these found."""
_CONFIRMATION_RISK = 0.001
"""The chance that a commit passes the confirmation of a slowdown that it does not have."""
_ENDS_BUDGET_S = 600

Worsening = tuple[TargetRow, Judgement]


@dataclass(frozen=True)
class BisectionPlan:
    """A range whose ends are built."""

    prepared: Prepared
    builder: Builder
    good: str
    bad: str
    commits: Mapping[str, Commit]
    ends: Mapping[str, Variant]

    def variant(self, commit: str, stopped: Callable[[], object]) -> Variant:
        return self.ends[self.good].at(self.builder, Revision(commit), stopped)

    @property
    def key(self) -> str:
        """Is equal for two bisections that may share their rounds."""
        job, run = self.prepared.job, self.prepared.run
        fixed = {name for name, effect in effects(type(job)) if not effect.may_change_on_resume}
        return case_id(self.good, self.bad, run.cases_digest, job.model_dump_json(include=fixed))


def plan_bisection(
    job: Job, store: Store, good: str, bad: str, stopped: Callable[[], object] = bool
) -> BisectionPlan:
    """Reads and checks the job and the range, and builds its ends. Raises FarmError."""
    builder = builder_of(job)
    first, last = (builder.repository.resolve(name) for name in (good, bad))
    commits = {each.hash: each for each in builder.repository.between(first.commit, last.commit)}
    if not commits and first != last:
        raise FarmError(f"{bad} is an ancestor of {good}; name the good commit first")
    prepared = prepare_experiment(job, store, BisectionRecord.prefix)
    base = Variant(prepared.job, tuple(prepared.plugins))
    ends = {each.commit: base.at(builder, each, stopped) for each in (first, last)}
    return BisectionPlan(prepared, builder, first.commit, last.commit, commits, ends)


def bisect(
    plan: BisectionPlan,
    cluster: Cluster,
    stop: Stop,
    threshold: float,
    wanted: Collection[tuple[str, str, str]] | None = None,
) -> BisectionRecord:
    """Returns what it has found, also if it is stopped. The caller stores that.

    `wanted` narrows the search to these triples of a case id, a target SoC and a kind.
    """
    prepared, good, bad = plan.prepared, plan.good, plan.bad
    progress = ProgressFile(prepared.store, plan.key)
    with Experiment(cluster, prepared, plan.ends, stop, plan.variant, progress) as experiment:
        record = BisectionRecord(
            id=experiment.id,
            track=prepared.job.track,
            started_at=prepared.run.started_at,
            good=good,
            bad=bad,
        )
        try:
            worse = _compare_ends(plan, experiment, record, threshold, wanted)
        except Incomplete:
            worse = []
        if worse:
            commits = counted(len(plan.commits), "commit")
            log.info("Searching %s for %s", commits, counted(len(worse), "change"))
        graph = CommitGraph(good, bad, {name: c.parents for name, c in plan.commits.items()})
        found = find_culprits(worse, graph, threshold, experiment.answer)
        record.stopped_by = stop.reason
    record.culprits = [_culprit(row, finding, plan.commits) for row, finding in found]
    record.builds = len(experiment.variants.keys() | experiment.unusable)
    record.unbuildable = list(experiment.unusable)
    record.runs = {name: each.run.run_id for name, each in experiment.runs.items()}
    if not record.stopped_by:
        progress.remove()
    return record


def find_culprits(
    worse: Sequence[Worsening], graph: CommitGraph, threshold: float, answer: Answer
) -> list[tuple[TargetRow, SearchFinding]]:
    """A few rows lead each search. The rest are then tried on the commits that are built."""
    shared = SharedProgress({graph.good, graph.bad})
    slowdowns = sum(judgement.interval is not None for _, judgement in worse)
    criteria = Strictness(threshold, _CONFIRMATION_RISK / max(slowdowns, 1))
    waiting = _most_varied_first([Search(*each, graph, shared, criteria) for each in worse])
    found: list[tuple[TargetRow, SearchFinding]] = []
    while waiting:
        leaders, others, waiting = waiting[:_LEADERS], waiting[_LEADERS:], []
        for searches, may_build in ((leaders, True), (others, False)):
            results = together([search.run(may_build=may_build) for search in searches], answer)
            for search, findings in zip(searches, results, strict=True):
                found += [(search.row, finding) for finding in findings or ()]
                waiting += [search] * (findings is None)
    order = {commit: number for number, commit in enumerate(graph.parents)}
    return sorted(found, key=lambda each: order.get(each[1].candidates[-1], -1))


def _most_varied_first(searches: Sequence[Search]) -> list[Search]:
    """Rows of different operators, or worse in different ways, may have different culprits."""
    kinds: dict[tuple[str, str], list[Search]] = {}
    for search in searches:
        kinds.setdefault((search.row.op, search.of_ends.kind), []).append(search)
    return [search for layer in zip_longest(*kinds.values()) for search in layer if search]


def _compare_ends(
    plan: BisectionPlan,
    experiment: Experiment,
    record: BisectionRecord,
    threshold: float,
    wanted: Collection[tuple[str, str, str]] | None,
) -> list[Worsening]:
    ends = plan.good, plan.bad
    rows = experiment.rows_of(*ends)
    criteria = criteria_for(plan.prepared.cases, rows, threshold, _ENDS_BUDGET_S)
    found = together([judge_row(row, *ends, criteria) for row in rows], experiment.answer)
    if wanted is not None:
        found = [
            [each for each in of_row if (row.case_id, row.target, each.kind) in wanted]
            for row, of_row in zip(rows, found, strict=True)
        ]
    cases = case_comparisons(rows, found)
    record.undecided = [each for each in cases if each.verdict is PairVerdict.INCONCLUSIVE]
    record.doubts = unloaded_builds(experiment, ends) if cases else ["No row could be compared."]
    worse = [
        (row, each)
        for row, of_row in zip(rows, found, strict=True)
        for each in of_row
        if each.verdict is PairVerdict.WORSE
    ]
    if not (worse or record.undecided or record.doubts):
        record.notes.append(
            f"No case is worse at {short(plan.bad)} than at {short(plan.good)}, "
            "so the cause is not in the repository."
        )
    return worse if plan.commits else []


def _culprit(row: TargetRow, finding: SearchFinding, commits: Mapping[str, Commit]) -> Culprit:
    commit = commits[finding.commit] if finding.commit else None
    fields = case_fields(row, finding.judgement)
    fields["note"] = finding.note or fields["note"]
    return Culprit(
        **fields,
        commit=finding.commit,
        candidates=finding.candidates,
        author=commit.author if commit else None,
        subject=commit.subject if commit else None,
    )
