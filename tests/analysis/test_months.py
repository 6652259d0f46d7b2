"""Random months on one track, held against a plain model of what is broken."""

import random
import re
from collections import Counter
from datetime import timedelta
from functools import partial

import pytest

from farm.store.importing.batch import named_case_id
from farm.store.writer import RunWriter
from farm.sweep.news import note_regressions
from tests.support.command import invoke
from tests.support.monitoring import values
from tests.support.pages import statuses_in
from tests.support.stores import FIRST_DAY, live_run, records, result

OP = "ElewiseOperation"
NAMES = [f"Case{number}" for number in range(12)]
FAULTS = ["failed", "crashed", "unsupported", "error", "imprecise"]
SOUND, IMPRECISE = 0.1, 0.6


class Model:
    """What a person would believe who had read every result, in order."""

    def __init__(self):
        self.statuses, self.errors, self.accepted = {}, {}, set()

    def see(self, name, status, error):
        self.statuses[name] = status
        if status == "passed":
            self.errors[name] = error
        self.accepted &= self.worse

    @property
    def worse(self):
        return {("status", name) for name, each in self.statuses.items() if each != "passed"} | {
            ("precision", name) for name, error in self.errors.items() if error == IMPRECISE
        }

    @property
    def open(self):
        return self.worse - self.accepted


class Month:
    def __init__(self, store, seed):
        self.store, self.random, self.model = store, random.Random(seed), Model()
        self.day, self.faults = 0, {}
        # A case that broke a third time would be flaky, which the model does not know.
        self.may_break = self.random.sample(NAMES * 2, 2 * len(NAMES))
        self.is_incomplete = False

    def change_the_kernels(self):
        self.day += 1
        self.faults = {name: f for name, f in self.faults.items() if self.random.random() > 0.2}
        name = self.may_break.pop() if self.may_break and self.random.random() < 0.7 else None
        # A fault that no run has seen mended is still the same fault.
        if name and not any(name == broken for _, broken in self.model.worse):
            self.faults.setdefault(name, self.random.choice(FAULTS))

    def rows(self, names):
        for name in names:
            fault = self.faults.get(name)
            status = "passed" if fault in (None, "imprecise") else fault
            error = {None: SOUND, "imprecise": IMPRECISE, "failed": 7.0}.get(fault)
            self.model.see(name, status, error)
            place = {"row_id": name, "case_id": named_case_id(OP, name), "source_file": "/c/a.csv"}
            yield result(name, status=status, error_ratio=error, **place)

    def start(self, names, planned, **job):
        job = {"cases": ["/c"], **job}
        return live_run(self.store, list(self.rows(names)), self.day, job=job, planned=planned)

    def finish(self, writer, names, open_before):
        ended = writer.run.started_at + timedelta(hours=1)
        writer.finish(at=ended, review=partial(note_regressions, self.store))
        statuses = {self.model.statuses[name] for name in names}
        opened = self.model.open - open_before
        status = int(bool(opened or statuses - {"passed", "unsupported"}))
        report = records(self.store, "report", status=status)
        assert {(each["kind"], each["case_name"]) for each in report["regressions"]} == opened

    def full(self):
        before, self.is_incomplete = self.model.open, False
        self.finish(self.start(NAMES, len(NAMES)), NAMES, before)

    def narrowed(self):
        before, names = self.model.open, self.random.sample(NAMES, 3)
        self.finish(self.start(names, 3, select={"names": names}), names, before)

    def killed(self):
        reached = NAMES[: self.random.randrange(len(NAMES))]
        writer = self.start(reached, len(NAMES))
        writer._lock.close()  # That is all that the death of a driver does.
        self.is_incomplete = True
        records(self.store, "report", status=3)
        return writer.run, NAMES[len(reached) :]

    def resumed(self):
        before = self.model.open
        run, missing = self.killed()
        self.check()
        writer, self.is_incomplete = RunWriter(self.store, run), False
        for row in self.rows(missing):
            writer.add(run.model_dump(include={"run_id", "track", "started_at"}) | row)
        self.finish(writer, NAMES, before)

    def imported(self):
        """An import is of another provider, so it replaces no result of a sweep."""
        time, path = FIRST_DAY + timedelta(days=self.day), self.store.root / "old.csv"
        path.write_text(f"started_at,case_name,op,soc,latency_us\n{time},Case0,{OP},910B,5\n")
        assert invoke("import", path, "--results", self.store.root).exit_code == 0
        self.model.statuses["imported"] = "passed"

    def accept(self):
        for kind, name in sorted(self.model.open)[:1]:
            where = ["--kind", kind, "--note", "meant", "--results", self.store.root]
            assert invoke("accept", name, *where).exit_code == 0
            self.model.accepted.add((kind, name))

    def prune(self):
        self.full()  # The latest results are then all in a run that stays.
        assert invoke("prune", "--keep", 2, "--yes", "--results", self.store.root).exit_code == 0
        if not any(run.imported for run in self.store.runs()):
            self.model.statuses.pop("imported", None)

    def check(self):
        model, root = self.model, self.store.root
        listed = records(self.store, "regressions", status=int(bool(model.open)))
        assert sorted((each["kind"], each["case_name"]) for each in listed) == sorted(model.open)
        kinds, counts = Counter(kind for kind, _ in model.open), Counter(model.statuses.values())

        gauge = partial(values, invoke("metrics", "--results", root).stdout)
        assert {status: sum(gauge("farm_cases", status=status)) for status in counts} == counts
        assert sum(gauge("farm_cases")) == counts.total()
        assert bool(sum(gauge("farm_incomplete_runs"))) == self.is_incomplete

        invoke("report", "--results", root, "-o", root / "page.html")
        page = (root / "page.html").read_text()
        assert statuses_in(page) == counts
        for kind in ("status", "precision"):
            tile = re.search(rf'kind={kind}[^"]*">[^<]*<b>(\d+)', page)[1]
            assert int(tile) == sum(gauge(f"farm_{kind}_regressions")) == kinds[kind]


@pytest.mark.parametrize("seed", range(2))
def test_every_output_agrees_with_the_model_each_day(store, seed):
    month = Month(store, seed)
    month.full()
    events = [month.narrowed, month.killed, month.resumed, month.imported, month.accept]
    for event in month.random.sample([month.full] * 6 + [month.prune] * 3 + events * 4, 29):
        month.change_the_kernels()
        event()
        month.check()
