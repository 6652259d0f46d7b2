"""Running a TTK row: torch's e2e rows in this process, all others through TTK itself."""

from farm.cases.ttk.case import TtkCase
from farm.errors import Unsupported
from farm.execution.context import Context
from farm.execution.ttk import delegation
from farm.execution.ttk.trial import Trial
from farm.outcome import Outcome, Status


def run(case: TtkCase, context: Context) -> Outcome:
    if not case.enabled:
        return Outcome(Status.SKIPPED, "is_enabled is False")
    if case.multi_device:
        raise Unsupported("device_ids: the farm runs a TTK row on one device")
    return delegation.run(case, context) if case.provider else Trial(case, context).run()
