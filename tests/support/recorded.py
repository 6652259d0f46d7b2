"""Running ATB's own rows, and naming those that do not pass."""

from functools import cache
from pathlib import Path

from farm.devices.cpu import Cpu
from farm.execution.context import Context
from farm.formats.loading import load
from farm.formats.running import run_case


@cache
def atb_cases(real_data, *parts):
    return load([real_data.joinpath("atb", *parts)]).cases


def not_passed(cases, soc):
    """By file and line, the status of each and the error that the rules gave it."""
    context = Context(Cpu(), soc=soc)
    outcomes = ((Path(case.where).name, run_case(case, context)) for case in cases)
    return {
        where: (outcome.status, outcome.actual_error)
        for where, outcome in outcomes
        if outcome.status != "passed"
    }


def at(file, lines, status, error):
    return {f"{file}:{line}": (status, error) for line in lines}
