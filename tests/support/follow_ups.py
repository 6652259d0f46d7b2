"""Running a job's entry in this process, with every case that follows from it."""

import pickle
from pathlib import Path

from farm.cases.model import Source
from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.formats.base import FORMATS
from farm.formats.running import run_case
from farm.settings import Settings, TimingSettings


def run_entry(entry, folder=Path(), device=None):
    """Outcomes by case name. Each case goes through what the store and the cluster do to it."""
    context = Context(device or Cpu(), Settings(timing=TimingSettings(budget_s=0.05)))
    waiting, outcomes = entry.cases(Source("job.yaml", "job"), folder), {}
    while waiting:
        case = pickle.loads(pickle.dumps(waiting.pop(0)))
        sources = Path(case.files[0].path)
        case_again = FORMATS[case.format].restore(
            case.definition(), case.source, case.line, lambda _, s=sources: s
        )
        assert case_again == case
        outcomes[case.name] = run_case(case, context)
        waiting += outcomes[case.name].follow_ups
    return outcomes
