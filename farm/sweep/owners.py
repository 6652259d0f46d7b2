"""Who owns a case. Each result records it, so that readers of the store need no repository."""

import logging
import os
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from farm import limits
from farm.analysis.naming import is_op
from farm.cases.model import Case
from farm.errors import FarmError
from farm.execution.building.repository import Repository
from farm.execution.building.source import SourceSection
from farm.files.codeowners import PLACES, Owner, OwnerRules
from farm.files.text import read_text
from farm.job.model import ANY_OPERATOR, Job
from farm.versions import DIRTY

log = logging.getLogger(__name__)


class Owners:
    def __init__(self, job: Job, commit: str | None) -> None:
        """`commit` is the one that was built from the job's `source`, if it has one."""
        self._named = job.owners
        self._rules_in = cache(_rules_in)
        self._of = cache(self._find)
        self._of_sources: dict[str, list[Owner]] = {}
        if job.source and job.source.operators and commit:
            try:
                self._of_sources = self._read_sources(job.source, commit)
            except FarmError as error:
                log.warning("the owners of the operators' sources are unknown: %s", error)

    def of(self, case: Case) -> list[str]:
        return self._of(case.op, case.source.path)

    def _find(self, op: str, case_file: str) -> list[str]:
        """The job's owners of the operator, or else those of its sources and of the case's file."""
        if named := [
            name for typed in self._named if is_op(op, typed) for name in self._named[typed]
        ]:
            return list(dict.fromkeys(named))
        found = [each for typed, of in self._of_sources.items() if is_op(op, typed) for each in of]
        found += self._of_file(Path(case_file))
        specific = [owner.name for owner in found if not owner.is_default]
        names = specific or self._named.get(ANY_OPERATOR) or [owner.name for owner in found]
        return list(dict.fromkeys(names))

    def _of_file(self, path: Path) -> list[Owner]:
        path = path.resolve()
        top = next((up for up in (path, *path.parents) if os.path.exists(up / ".git")), None)  # noqa: PTH110
        if top is None:
            return []
        return self._rules_in(top).of(f"{path.relative_to(top)}{'/' * path.is_dir()}")

    def _read_sources(self, source: SourceSection, commit: str) -> dict[str, list[Owner]]:
        """An operator's owners come in the order of how many of its files they own."""
        repository = Repository(source.repo)
        if commit.endswith(DIRTY):
            files = repository.files(repository.working_tree())
            rules = self._rules_in(repository.top.resolve())
        else:
            files = repository.files(repository.resolve(commit))
            if not (place := next((place for place in PLACES if place in files), None)):
                return {}
            with repository.extracted(commit, place) as copy:
                rules = OwnerRules(read_text(copy, limits.JOB_BYTES), str(repository.top / place))
        counts: dict[str, Counter[Owner]] = defaultdict(Counter)
        for file in map(Path, files):
            if file.is_relative_to(repository.prefix):
                for operator in source.operators_of(str(file.relative_to(repository.prefix))):
                    counts[operator].update(rules.of(str(file)))
        return {op: [owner for owner, _ in of.most_common()] for op, of in counts.items()}


def _rules_in(top: Path) -> OwnerRules:
    """Owners never stop a sweep, so a file that cannot be read is only reported."""
    try:
        path = next((top / place for place in PLACES if (top / place).is_file()), None)
        return OwnerRules(read_text(path, limits.JOB_BYTES) if path else "", str(path))
    except (FarmError, OSError) as error:
        log.warning("%s; it names no owners", error)
        return OwnerRules("", "")
