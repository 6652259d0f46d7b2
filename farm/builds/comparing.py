"""`farm ab`: every row of a job on two builds, with no history."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from farm.builds.experiment import Experiment, prepare_experiment
from farm.builds.judging import Judgement, Strictness, judge_row
from farm.builds.questions import TargetRow, together
from farm.builds.variants import Variant, builder_of, of_job_file
from farm.cases.model import Case, Kind
from farm.errors import FarmError
from farm.execution.building.source import SourceSection
from farm.job.model import Job
from farm.job.reading import SUFFIXES
from farm.job.selection import is_op
from farm.store import experiments
from farm.store.experiments import AbRecord, CaseComparison, PairVerdict
from farm.store.layout import Store
from farm.store.run_names import EXPERIMENT_LABEL
from farm.sweep.launch import Cluster
from farm.sweep.preparation import Prepared
from farm.sweep.stopping import Stop

RISK = 0.01
"""The chance that any latency of a comparison is called worse although it is not."""

_SIDES = ("A", "B")


@dataclass
class AbPlan:
    """Two builds that are ready, and the cases for them."""

    prepared: Prepared
    names: Sequence[str]
    variants: dict[str, Variant] = field(default_factory=dict)
    """It is empty if there is nothing to run."""
    notes: list[str] = field(default_factory=list)
    identical: bool = False
    """`--changed` found no file that differs."""


def plan_ab(job: Job, store: Store, a: str, b: str, *, changed: bool = False) -> AbPlan:
    """Reads, checks and builds, with no device in use. Raises FarmError."""
    prepared = prepare_experiment(job, store, AbRecord.prefix)
    job, typed = prepared.job, dict(zip(_SIDES, (a, b), strict=True))
    files = {side: Path(text) for side, text in typed.items() if text.lower().endswith(SUFFIXES)}
    if files and changed:
        raise FarmError("--changed compares two revisions, and a job file is none")
    plan = AbPlan(prepared, [a, b])
    if revisions_typed := {side: text for side, text in typed.items() if side not in files}:
        builder = builder_of(job)
        revisions = {
            side: builder.revision(text, [store.root]) for side, text in revisions_typed.items()
        }
        plan.names = [revisions[s].name if s in revisions else typed[s] for s in _SIDES]
        if changed:
            assert job.source
            _narrow(plan, job.source, builder.repository.changed_files(*revisions.values()))
            if not prepared.cases:
                return plan
        base = Variant(job, tuple(prepared.plugins))
        plan.variants = {side: base.at(builder, each, bool) for side, each in revisions.items()}
    plan.variants |= {side: of_job_file(job, path, store) for side, path in files.items()}
    return plan


def compare(
    plan: AbPlan, cluster: Cluster | None, stop: Stop, threshold: float, budget_s: float
) -> AbRecord:
    """Runs the plan, and stores the answer. A plan with no builds needs no cluster."""
    prepared = plan.prepared
    record = AbRecord(
        id=prepared.run.labels[EXPERIMENT_LABEL],
        track=prepared.job.track,
        started_at=prepared.run.started_at,
        verdict=PairVerdict.SAME,
        a=plan.names[0],
        b=plan.names[1],
        threshold=threshold,
        cases=[],
        notes=plan.notes,
    )
    doubts = []
    if plan.variants:
        assert cluster
        with Experiment(cluster, prepared, plan.variants, stop) as experiment:
            rows = experiment.rows_of(*_SIDES)
            criteria = criteria_for(prepared.cases, rows, threshold, budget_s)
            found = together([judge_row(row, *_SIDES, criteria) for row in rows], experiment.answer)
        record.cases = case_comparisons(rows, found)
        record.not_run = found.count([])
        record.runs = {side: each.run.run_id for side, each in experiment.runs.items()}
        doubts = unloaded_builds(experiment, _SIDES)
    if not (record.cases or plan.identical):
        doubts.append("No row ran, so nothing was compared.")
    elif record.not_run and prepared.job.strict:
        doubts.append("The job is strict, and some rows ran on neither build.")
    record.notes += doubts
    record.verdict = PairVerdict.of_all(record.cases, doubtful=bool(doubts))
    experiments.save(prepared.store, record)
    return record


def criteria_for(
    cases: Sequence[Case], rows: Sequence[TargetRow], threshold: float, budget_s: float
) -> Strictness:
    """Shares the risk among the rows that may have a latency. The budget starts now."""
    func = {case.row_id for case in cases if case.kind is not Kind.PERF}
    ends_at = time.monotonic() + budget_s
    timed = sum(row.row_id not in func for row in rows)
    return Strictness(threshold, RISK / max(timed, 1), lambda: time.monotonic() < ends_at)


def case_comparisons(
    rows: Sequence[TargetRow], found: Sequence[Sequence[Judgement]]
) -> list[CaseComparison]:
    """Returns the worst first."""
    cases = [
        CaseComparison(**case_fields(row, each), verdict=each.verdict)
        for row, judgements in zip(rows, found, strict=True)
        for each in judgements
    ]
    order = list(PairVerdict)
    return sorted(cases, key=lambda each: (order.index(each.verdict), each.ratio is not None))


def case_fields(row: TargetRow, judgement: Judgement) -> dict[str, Any]:
    """Returns the fields of a CaseChange."""
    fields = row._asdict() | {"target_soc": row.target.value, "kind": judgement.kind.value}
    fields |= {name: getattr(judgement, name) for name in ("before", "after", "change", "rounds")}
    fields |= {"note": judgement.note, "unit": judgement.measure and judgement.measure.unit}
    return fields | (judgement.interval._asdict() if judgement.interval else {})


def unloaded_builds(experiment: Experiment, names: Sequence[str]) -> list[str]:
    """A job that never loads what was built would find any two builds the same."""
    runs = (experiment.runs[name] for name in names if name in experiment.runs)
    if any(run.loaded_its_artifacts is False for run in runs):
        return ["No library of a build was loaded. Does the job take them from $FARM_BUILD?"]
    return []


def _narrow(plan: AbPlan, source: SourceSection, files: Sequence[str]) -> None:
    """Keeps the cases of the operators whose sources differ."""
    cases, owners = plan.prepared.cases, {file: source.operators_of(file) for file in files}
    if unowned := next((file for file, operators in owners.items() if not operators), None):
        plan.notes.append(f"Every operator is compared, since {unowned} is of no one operator.")
        return
    changed = sorted({operator for operators in owners.values() for operator in operators})
    if untested := [op for op in changed if not any(is_op(case, op) for case in cases)]:
        plan.notes.append(f"There is no case of {', '.join(untested)}, whose sources differ.")
    cases[:] = [case for case in cases if any(is_op(case, op) for op in changed)]
    plan.identical = not files
    if cases or plan.identical:
        compared = ", ".join(op for op in changed if op not in untested)
        plan.notes.append(f"Only {compared} changed." if files else "No file differs.")
