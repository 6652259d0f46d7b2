"""Going on from an earlier run: with its missing rows, or with its failures."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.compute as pc

from farm.analysis.expectations import TIMING_COLUMNS
from farm.cases.model import Case
from farm.cluster.tasks import Purpose
from farm.errors import FarmError
from farm.formats.restore import restore_case
from farm.job.model import job_model
from farm.outcome import NOT_RUN, Status
from farm.settings import effects
from farm.socs import Soc
from farm.store.layout import Store
from farm.store.reading import DamagedRun, read_columns, read_results
from farm.store.runs import Run, UnreadableRun
from farm.store.schema import Record

Row = tuple[str, Soc]
"""A row id and its target."""


@dataclass(frozen=True)
class Done:
    """What a run has stored so far."""

    results: dict[Row, Status] = field(default_factory=dict)
    attempts: dict[Row, int] = field(default_factory=dict)
    """The number of the last attempt of each row."""
    timed_once: dict[Row, Record] = field(default_factory=dict)
    """The results that have a latency which no second measurement has checked."""
    follow_ups: list[tuple[Case, Soc]] = field(default_factory=list)

    @classmethod
    def read(cls, store: Store, run: Run, cases: Iterable[Case]) -> "Done":
        files = {file.digest: Path(file.path) for case in cases for file in case.files}
        columns = ["row_id", "target_soc", "attempt", "final", "status", "follow_ups"]
        table = read_columns(store, run, columns)
        done = cls()
        for row_id, target, attempt, final, status, follow_ups in zip(
            *table.to_pydict().values(), strict=True
        ):
            row = (row_id, Soc(target))
            done.attempts[row] = max(attempt, done.attempts.get(row, 0))
            if not final:
                continue
            done.results[row] = Status(status)
            for stored in json.loads(follow_ups or "[]"):
                case = restore_case(lambda digest: files.get(digest, store.blob(digest)), stored)
                done.follow_ups.append((case, row[1]))
        timings = read_results(store, run, ["row_id", "purpose", *TIMING_COLUMNS])
        timed_once = pc.field("latency_us").is_valid() & (
            pc.field("purpose") != Purpose.CONFIRM.value
        )
        for record in timings.filter(timed_once).to_pylist():
            done.timed_once[record["row_id"], Soc(record["target_soc"])] = record
        return done


def earlier_sweep(store: Store, name: str, track: str | None) -> Run:
    run = store.find(name, track)
    if run.imported:
        raise FarmError(f"run {run.run_id} was imported, so its rows cannot be run")
    if isinstance(run, UnreadableRun):
        raise DamagedRun(f"{run.stopped_by}, so its job is unknown; start a new sweep")
    return run


def to_resume(store: Store, name: str, track: str | None) -> Run:
    """Returns the run, as incomplete if results that it once had are lost."""
    run = earlier_sweep(store, name, track)
    try:
        return run.holding(len(read_results(store, run)))
    except DamagedRun:
        return run.holding(0)


def check_unchanged(run: Run, now: Run) -> None:
    """`now` describes the sweep as if it were new."""
    refusal = f"cannot resume run {run.run_id}"
    context = {"sections_folder": Path(run.job["folder"])}
    job = job_model().model_validate(run.job, context=context)
    stored = job.model_dump(mode="json", by_alias=True)
    for name, effect in effects(job_model()):
        before, value = stored.get(name), now.job.get(name)
        if not effect.may_change_on_resume and before != value:
            raise FarmError(f"{refusal}: its {name} was {before}, and is now {value}")
    if not run.cases_digest:  # It was stopped before it had read its cases.
        return
    if now.cases_digest != run.cases_digest:
        raise FarmError(f"{refusal}: its case files, or the rows chosen from them, have changed")
    if list(now.plugins.values()) != list(run.plugins.values()):
        raise FarmError(f"{refusal}: its plugins have changed")


def failed_case_ids(store: Store, run: Run) -> set[str]:
    """Returns the ids of the rows that ran and did not pass, and of those that they follow from.

    The victims of a row that left state count too, since only they can show whether it still does.
    """
    columns = ["row_id", "case_id", "status", "follow_ups", "order_dependent"]
    rows = read_results(store, run, columns).to_pylist()
    parents = {
        stored["row_id"]: row for row in rows for stored in json.loads(row["follow_ups"] or "[]")
    }
    chosen = [
        row
        for row in rows
        if row["order_dependent"] or row["status"] not in (Status.PASSED, *NOT_RUN)
    ]
    for row in chosen:  # It grows meanwhile.
        if parent := parents.pop(row["row_id"], None):
            chosen.append(parent)
    return {row["case_id"] for row in chosen}
