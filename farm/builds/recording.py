"""Storing the rounds of an experiment, as one run for each build."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone

from farm.builds.variants import Variant
from farm.cases.model import Case
from farm.cluster.tasks import Purpose
from farm.formats.paired.batch import SideResult
from farm.outcome import BLAMED, Outcome, Place
from farm.socs import Soc
from farm.store.layout import Store
from farm.store.runs import Run, new_run_id
from farm.store.schema import Record, to_record
from farm.store.writer import RunWriter
from farm.sweep.building import note_build


class BuildRun:
    """A row's result is its first round that compared outputs. Every other round is an attempt."""

    def __init__(self, store: Store, template: Run, variant: Variant, *, keep_build: bool) -> None:
        now, job = datetime.now(timezone.utc), variant.job
        self.run = template.model_copy(deep=True)
        self.run.run_id, self.run.started_at = new_run_id(now), now
        self.run.job = job.model_dump(mode="json", by_alias=True)
        self.run.plugins = {plugin.path: plugin.digest for plugin in variant.plugins}
        note_build(self.run, variant.built)
        self._job = job
        self.writer = RunWriter(store, self.run)
        self._attempts: Counter[tuple[str, str]] = Counter()
        self._checked: set[tuple[str, str]] = set()
        self.loaded_its_artifacts: bool | None = None
        """Whether a process has loaded a library of the build. None if the build has none."""
        self._files = [*variant.plugins, variant.archive if keep_build else None]

    @property
    def is_empty(self) -> bool:
        return not self._attempts

    def add(self, case: Case, place: Place, outcome: Outcome, *, timed: bool = False) -> Record:
        for file in filter(None, self._files if self.is_empty else ()):
            self.writer.save_blob(file)
        record = to_record(
            self.run, case, place, outcome if timed else replace(outcome, timing=None)
        )
        row = (case.row_id, place.target_soc)
        self._attempts[row] += 1
        stands = not timed and row not in self._checked
        if stands:
            self._checked.add(row)
            self.run.planned += 1
            for file in case.files if outcome.status in BLAMED else ():
                with suppress(FileNotFoundError):
                    self.writer.save_blob(file)
        for entry in self._job.known_failures:
            if not entry.expired and entry.covers(case, Soc(place.target_soc)):
                record["known_failure"] = entry.reason
        purpose = Purpose.FIRST if stands else Purpose.CONFIRM
        record.update(attempt=self._attempts[row], stands=stands, purpose=purpose.value)
        self.writer.add(record)
        # The latency of a checked round is not stored, but it shows that the case has one.
        return record | ({"latency_us": outcome.timing.latency_us} if outcome.timing else {})

    def note(self, result: SideResult, place: Place) -> str | None:
        """Records what a batch loaded. Returns a problem if that was not this build."""
        if result.provider:
            self.run.provider = self.run.job["provider"] = result.provider
            self.run.builds[place.node or ""] = result.versions
        loaded = {item for each in result.rounds for o in each for item in o.libraries.items()}
        names, hashes = {name for name, _ in loaded}, {digest for _, digest in loaded}
        for name, own in result.artifact_libraries.items():
            is_loaded = not hashes.isdisjoint(own)
            self.loaded_its_artifacts = self.loaded_its_artifacts or is_loaded
            if name in names and not is_loaded:
                return f"the job loaded another {name} than the one in $FARM_BUILD"
        return result.problem
