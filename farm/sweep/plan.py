"""Which rows run for which SoC, and which are settled without running."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from farm.analysis.expectations import Expectations
from farm.cases.model import Case, InvalidCase, Kind
from farm.cluster.scheduler import HOST
from farm.cluster.tasks import Task
from farm.devices.base import DEVICES
from farm.job.model import Job
from farm.outcome import OVER_MAX_ELEMENTS, Outcome, Place, Status
from farm.socs import Soc
from farm.sweep.earlier_verdicts import EarlierVerdicts

if TYPE_CHECKING:
    from farm.cluster.capacity import Capacity

# A first guess at a case's duration, until the store has a measured one.
_OVERHEAD_S = 0.0005
_ELEMENT_S = 5e-9


def rows(cases: Iterable[Case], targets: Sequence[Soc]) -> Iterator[tuple[Case, Soc]]:
    """Yields each case with each of its targets. Work on the host needs only one target."""
    for case in cases:
        for target in [case.soc] if case.soc else targets[:1] if case.on_host else targets:
            yield case, target


@dataclass(frozen=True)
class Planner:
    job: Job
    capacity: Capacity
    expectations: Expectations
    verdicts: EarlierVerdicts | None = None

    def settled(self, case: Case, target: Soc) -> Outcome | None:
        """Returns the outcome of a row that is not to run, or None for one that is."""
        if isinstance(case, InvalidCase):
            return Outcome(Status.INVALID, f"{case.where}: {case.problem}")
        reason = self._why_skipped(case, target)
        return Outcome(Status.SKIPPED, reason) if reason else None

    def nowhere(self, case: Case, target: Soc) -> Place:
        """Returns the place where a settled row would have run."""
        kind = HOST if case.on_host else self.capacity.kind
        return Place(target.value if DEVICES[kind].resource == "NPU" else kind, target.value, kind)

    def task(self, case: Case, target: Soc, attempt: int, near: str | None = None) -> Task:
        perf = case.kind is Kind.PERF
        guess = _OVERHEAD_S + min(case.elements, 1 << 34) * _ELEMENT_S
        guess += self.job.timing.budget_s / 2 if perf else 0
        return Task(
            case,
            target,
            self.expectations.duration_s(case.case_id, target) or guess,
            attempt,
            alone=self.job.isolate == "all" or (perf and self.job.isolate == "case"),
            prefer=near or (self._last_card(case, target) if perf else None),
            earlier_verdict=self.verdicts.of(case, target) if self.verdicts else None,
        )

    def _last_card(self, case: Case, target: Soc) -> str | None:
        """Returns the card that last timed the case. A host's cores are all alike."""
        on_card = self.capacity.kind != HOST
        return self.expectations.last_device(case.case_id, target) if on_card else None

    def _why_skipped(self, case: Case, target: Soc) -> str | None:
        if not case.applies_to(target):
            return f"the row is not for {target}"
        if self.job.max_elements and case.elements > self.job.max_elements:
            return f"its inputs have more than {self.job.max_elements} elements {OVER_MAX_ELEMENTS}"
        if not case.on_host and case.ranks > (most := self.capacity.ranks(target)):
            if not most:
                return f"no node has an {target}"
            return f"it needs {case.ranks} devices on one node, and the most on offer is {most}"
        return None
