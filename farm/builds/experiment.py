"""Answering questions about rows and builds, with as few builds and processes as possible."""

import itertools
import logging
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from farm.analysis.expectations import Expectations
from farm.builds.judging import ENDS
from farm.builds.questions import Observation, Question, Rounds, TargetRow, UnusableBuild
from farm.builds.recording import BuildRun
from farm.builds.variants import Variant
from farm.cases.model import Case
from farm.cluster.setup import SweepSetup
from farm.cluster.tasks import Attempt
from farm.errors import FarmError, Incomplete
from farm.execution.building.source import BuildFailed
from farm.formats.paired.batch import RESULT, BatchResult, PairedBatch
from farm.job.model import Job
from farm.outcome import Status
from farm.settings import Settings
from farm.socs import Soc
from farm.store.devices import StoredQuarantine
from farm.store.experiments import ProgressFile
from farm.store.layout import Store
from farm.store.reading import read_results
from farm.store.run_names import EXPERIMENT_LABEL
from farm.store.runs import new_run_id
from farm.sweep.launch import Cluster
from farm.sweep.plan import Planner, rows
from farm.sweep.preparation import Prepared, prepare, taking_up
from farm.sweep.stopping import Stop
from farm.versions import short

log = logging.getLogger(__name__)

MakeVariant = Callable[[str, Callable[[], object]], Variant]
"""Builds the named build. It stops once its second argument returns a reason."""

_MOST_CHECKED, _MOST_TIMED = 500, 50
"""The most cases in one batch."""
_IDLE_S = 20
"""Devices are given back once a build has taken this long."""

_Key = tuple[str, ...]
"""Names the rounds that questions share."""


class _Work(NamedTuple):
    """Rows that have this in common can run in the same processes."""

    builds: tuple[str, ...]
    purpose: str
    timed: bool
    rounds: int
    target: Soc


def prepare_experiment(job: Job, store: Store, prefix: str) -> Prepared:
    """Reads and checks the cases, and builds nothing. The run is a template for each build's."""
    prepared = prepare(job.model_copy(update={"source": None, "commit": None}), store)
    run = prepared.run
    labels = job.labels | {EXPERIMENT_LABEL: f"{prefix}-{new_run_id(run.started_at)}"}
    labels.pop("commit", None)
    run.experiment, run.labels = True, labels
    return replace(prepared, job=job.model_copy(update={"history": False, "labels": labels}))


class Experiment:
    """Use it as a context manager, on an open cluster."""

    def __init__(
        self,
        cluster: Cluster,
        prepared: Prepared,
        ends: Mapping[str, Variant],
        stop: Stop,
        make_variant: MakeVariant | None = None,
        progress: ProgressFile | None = None,
    ) -> None:
        """`ends` are the builds that exist already. The rounds in `progress` are not run again."""
        # These import Ray, which must find the launcher's settings in place.
        from farm.builds.devices import HeldDevices
        from farm.cluster.capacity import read_capacity

        job = prepared.job
        self.id = prepared.run.labels[EXPERIMENT_LABEL]
        self.variants = dict(ends)
        self.unusable: dict[str, str] = {}
        self.runs: dict[str, BuildRun] = {}
        self._cluster, self._prepared, self._stop = cluster, prepared, stop
        self._ends, self._make_variant, self._progress = set(ends), make_variant, progress
        capacity = read_capacity(job.device or cluster.kind, job.workers)
        targets = capacity.targets(job.soc)
        prepared.run.device = capacity.kind
        self._planner = Planner(job, capacity, Expectations())
        self._cases = {
            TargetRow(case.row_id, target, case.case_id, case.name, case.op): case
            for case, target in rows(prepared.cases, targets)
        }
        self._follow_ups: dict[TargetRow, None] = {}
        self._rounds: defaultdict[_Key, list[Sequence[Observation]]] = defaultdict(list)
        self._numbers = itertools.count(1)
        setup = self._setup(next(iter(ends.values())), targets)
        self._devices = HeldDevices(setup, stop, self._show_activity)
        self._exits = ExitStack()
        self._restore()

    def __enter__(self) -> "Experiment":
        """The runs of the ends are stored at once, so that it can be seen and cancelled."""
        with ExitStack() as stack:
            stack.callback(self._devices.close)
            stack.push(self._finish_runs)
            stack.enter_context(self._stop.watching(self._cancellation))
            for name in self.variants:
                self._run_of(name)
            self._exits = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._exits.__exit__(*error)

    def _finish_runs(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        stopped_by = self._stop.reason or ("the experiment failed" if error else None)
        with ExitStack() as stack:
            for name, run in list(self.runs.items()):
                if run.is_empty:
                    stack.callback(self.runs.pop(name).writer.discard)
                else:
                    stack.callback(run.writer.finish, stopped_by)

    def _cancellation(self) -> str | None:
        return next(filter(None, (run.writer.cancellation() for run in self.runs.values())), None)

    def _show_activity(self, devices: list[str], waiting_for: list[str]) -> None:
        for run in (run for run in self.runs.values() if not run.writer.has_ended):
            run.writer.show_activity(devices, waiting_for)

    def rows_of(self, a: str, b: str) -> list[TargetRow]:
        """Runs every row once on both builds, and returns them with the rows that they led to."""
        for reply in self.answer([Question(row, (a, b), ENDS) for row in self._cases]):
            if isinstance(reply, FarmError):
                raise reply
        return [*self._cases, *self._follow_ups]

    def answer(self, questions: Sequence[Question]) -> list[Rounds | FarmError]:
        stopped = None
        try:
            self._run(questions)
        except Incomplete as error:
            stopped = error
            self._stop.request(str(error))
        return [self._reply(question, stopped) for question in questions]

    def _reply(self, question: Question, stopped: Incomplete | None) -> Rounds | FarmError:
        for name in question.builds:
            if problem := self.unusable.get(name):
                return UnusableBuild(f"build {short(name)}: {problem}")
        if self.variants.keys() >= set(question.builds):
            rounds = self._rounds[self._key(question)]
            if len(rounds) >= question.rounds:
                return rounds[: question.rounds]
        assert stopped
        return stopped

    def _key(self, question: Question) -> _Key:
        row, builds, purpose, _, timed = question
        keys = (self.variants[name].key for name in builds)
        return (row.row_id, row.target.value, purpose, "timed" if timed else "checked", *keys)

    def _run(self, questions: Sequence[Question]) -> None:
        for name in dict.fromkeys(name for question in questions for name in question.builds):
            self._build(name)
        usable = (each for each in questions if self.unusable.keys().isdisjoint(each.builds))
        longest = {self._key(each): each for each in sorted(usable, key=lambda each: each.rounds)}
        paired: defaultdict[_Work, list[TargetRow]] = defaultdict(list)
        swept: defaultdict[_Work, list[TargetRow]] = defaultdict(list)
        for key, (row, builds, purpose, count, timed) in longest.items():
            if (missing := count - len(self._rounds[key])) > 0:
                work, case = (
                    _Work(builds, purpose, timed, missing, row.target),
                    self._cases.get(row),
                )
                if not (case and self._settle(work, row, case)):
                    (paired if case and _can_be_paired(case) else swept)[work].append(row)
        if (paired or swept) and self._stop.reason:
            raise Incomplete(self._stop.reason)
        batches = {each[0].line: each for each in self._batches(paired)}
        if batches:
            for attempt in self._devices.run([(b, work.target) for b, work, _ in batches.values()]):
                self._take(attempt, *batches[attempt.task.case.line][1:])
        for work, its_rows in swept.items():
            for _ in range(work.rounds):
                self._sweep(work, its_rows)

    def _build(self, name: str) -> None:
        if name in self.variants or name in self.unusable:
            return
        if self._stop.reason:
            raise Incomplete(self._stop.reason)
        started = time.monotonic()

        def while_building() -> str | None:
            if time.monotonic() - started > _IDLE_S:
                self._devices.release()
            self._devices.rest()
            return self._stop.reason

        assert self._make_variant
        try:
            self.variants[name] = self._make_variant(name, while_building)
        except BuildFailed as error:
            self._set_aside(name, str(error).partition("\n")[0].removesuffix(", and ends:"))
            if self._progress:
                self._progress.add([{"unusable": name, "problem": self.unusable[name]}])

    def _set_aside(self, name: str, problem: str) -> None:
        self.unusable[name] = problem
        if name not in self._ends:
            log.info("Skipping %s: %s", short(name), problem)

    def _settle(self, work: _Work, row: TargetRow, case: Case) -> bool:
        """Answers for a row that is not to run, and returns whether it is one."""
        if outcome := self._planner.settled(case, row.target):
            place = self._planner.nowhere(case, row.target)
            records = [self._run_of(name).add(case, place, outcome) for name in work.builds]
            observations = [Observation.of(record, in_turns=False) for record in records]
            self._keep(work, {row: [observations] * work.rounds})
        return outcome is not None

    def _batches(
        self, wanted: Mapping[_Work, list[TargetRow]]
    ) -> Iterator[tuple[PairedBatch, _Work, list[TargetRow]]]:
        isolate = self._prepared.job.isolate
        for work, its_rows in wanted.items():
            most = _MOST_TIMED if work.timed else _MOST_CHECKED
            if isolate == "all" or (isolate == "case" and work.timed):
                most = 1
            # A further device must first start its fork servers, which a few rows do not repay.
            share = math.ceil(len(its_rows) / self._planner.capacity.ranks(work.target))
            size = min(most, max(share, most // 10))
            sides = [self.variants[name].side(work.target) for name in work.builds]
            for start in range(0, len(its_rows), size):
                part = its_rows[start : start + size]
                cases, number = [self._cases[row] for row in part], next(self._numbers)
                yield (
                    PairedBatch.of(number, sides, cases, work.rounds, timed=work.timed),
                    work,
                    part,
                )

    def _take(self, attempt: Attempt, work: _Work, its_rows: list[TargetRow]) -> None:
        results: BatchResult = attempt.outcome.details[RESULT]
        runs = [self._run_of(name) for name in work.builds]
        for name, run, result in zip(work.builds, runs, results, strict=True):
            if problem := run.note(result, attempt.place):
                self._set_aside(name, problem)
        if not self.unusable.keys().isdisjoint(work.builds):
            return
        found: defaultdict[TargetRow, list[Sequence[Observation]]] = defaultdict(list)
        for number, (index, row) in itertools.product(range(work.rounds), enumerate(its_rows)):
            records = (
                run.add(
                    self._cases[row],
                    replace(attempt.place, pid=result.pids[number]),
                    result.rounds[number][index],
                    timed=work.timed,
                )
                for run, result in zip(runs, results, strict=True)
            )
            found[row].append([Observation.of(each, in_turns=work.timed) for each in records])
        for run in runs:
            run.writer.flush()
        self._keep(work, found)

    def _sweep(self, work: _Work, its_rows: list[TargetRow]) -> None:
        """Runs one round as an ordinary sweep of each build, in random order."""
        self._devices.release()
        roots = its_rows if self._cases.keys() >= set(its_rows) else self._cases
        ids = frozenset(row.case_id for row in roots if not _can_be_paired(self._cases[row]))
        seen = {
            name: self._swept(self.variants[name].job, work.target, ids)
            for name in random.sample(work.builds, len(work.builds))
        }
        known = self._cases.keys() | self._follow_ups
        new = [row for name in work.builds for row in seen[name] if row not in known]
        self._follow_ups |= dict.fromkeys(new)
        absent = Observation(Status.SKIPPED, "this build did not lead to the row")
        wanted = (*its_rows, *new)
        self._keep(work, {row: [[seen[n].get(row, absent) for n in work.builds]] for row in wanted})

    def _swept(self, job: Job, target: Soc, ids: frozenset[str]) -> dict[TargetRow, Observation]:
        store = self._prepared.store
        changes = {"select": job.select.model_copy(update={"case_ids": ids}), "soc": (target,)}
        with taking_up(prepare(job.model_copy(update=changes), store)) as prepared:
            run = self._cluster.sweep(prepared, self._stop)
        if run.stopped_by:
            raise Incomplete(run.stopped_by)
        return {
            TargetRow(
                record["row_id"], target, record["case_id"], record["case_name"], record["op"]
            ): Observation.of(record, in_turns=False)
            for record in read_results(store, run).to_pylist()
        }

    def _keep(self, work: _Work, found: Mapping[TargetRow, Rounds]) -> None:
        entries = []
        for row, rounds in found.items():
            key = self._key(Question(row, work.builds, work.purpose, timed=work.timed))
            self._rounds[key] += rounds
            entries.append({"key": key, "rounds": rounds, "row": row})
        if self._progress:
            self._progress.add(entries)

    def _restore(self) -> None:
        entries = self._progress.read() if self._progress else []
        for entry in entries:
            if "unusable" in entry:
                self.unusable[entry["unusable"]] = entry["problem"]
                continue
            row_id, target, *names = entry["row"]
            if (row := TargetRow(row_id, Soc(target), *names)) not in self._cases:
                self._follow_ups[row] = None
            self._rounds[tuple(entry["key"])] += [
                [Observation(Status(status), *rest) for status, *rest in observations]
                for observations in entry["rounds"]
            ]
        if entries:
            log.info("Going on from where the same command was stopped")

    def _run_of(self, name: str) -> BuildRun:
        if name not in self.runs:
            store, template = self._prepared.store, self._prepared.run
            variant, is_end = self.variants[name], name in self._ends
            self.runs[name] = BuildRun(store, template, variant, keep_build=is_end)
        return self.runs[name]

    def _setup(self, variant: Variant, targets: Sequence[Soc]) -> SweepSetup:
        """An executor needs one build's environment to open its device, and loads no plugin."""
        job = variant.job
        return SweepSetup(
            self._planner.capacity.kind,
            Settings(),
            {soc: job.environment(soc) for soc in Soc},
            targets,
            (),
            StoredQuarantine(self._prepared.store),
            job.workers,
            node_wait_s=job.node_wait_s if job.address else 0,
            allow_mixed_builds=job.allow_mixed_builds,
            artifacts=variant.archive,
            name=self.id,
            priority=job.priority,
        )


def _can_be_paired(case: Case) -> bool:
    """The others need several devices, or start programs of their own."""
    return case.ranks == 1 and not (case.on_host or case.isolated or case.provider)
