"""What the process of one side does. A fork server imports this before it forks."""

import os
import random
from collections.abc import Collection

import torch

from farm.cases.model import Case
from farm.execution import timing
from farm.execution.blame import KernelError, outcome_of_exception, under_test
from farm.execution.context import Context
from farm.execution.opening import build_of, keep_freed_memory
from farm.formats.case_runner import run_with
from farm.outcome import BLAMED, Outcome, Status
from farm.providers.selection import check_operator_names
from farm.settings import TimingSettings

_MOST_PADDING = 1 << 16

_timer: timing.TurnTimer | None = None
_padding: list[bytearray] = []


def settle(context: Context, threads: int, cores: Collection[int]) -> None:
    """Makes this process use the host as an executor does."""
    os.sched_setaffinity(0, cores)
    torch.set_num_threads(threads)
    keep_freed_memory()
    # Children of one server would lay out their memory alike, and so repeat each other's luck.
    _padding.append(bytearray(random.SystemRandom().randrange(_MOST_PADDING)))


def describe(context: Context, operators: Collection[str]) -> tuple[int, str, dict[str, str]]:
    """Returns this process's id, the provider, and the versions of what is under test."""
    check_operator_names(context.settings, operators)
    return os.getpid(), context.settings.provider, build_of(context)


def check(context: Context, case: Case) -> Outcome:
    """Runs the ordinary trial. A perf case is timed only as far as the trial's checks need it."""
    brief = {"timing": TimingSettings(budget_s=0.001), "baseline": None}
    return run_with(context, case, context.settings.model_copy(update=brief))


def stage(context: Context, case: Case) -> str | Outcome:
    """Makes a case ready for its turns. Returns the timing method, or why it cannot be timed."""
    global _timer
    _timer = None
    launches: list[timing.Work] = []
    context.hand_over_timing = launches.append
    unchecked = {"golden_mode": "Disable", "repeats": 1}
    outcome = run_with(context, case, context.settings.model_copy(update=unchecked))
    if not launches or outcome.status in (*BLAMED, Status.ERROR):
        return outcome
    try:
        with under_test(context.device):
            _timer = timing.TurnTimer(context.device, context.settings.timing, launches[0])
    except KernelError as error:
        return outcome_of_exception(error, case, context.device)
    return timing.method_name(context.device, context.settings.timing)


def take_turn(context: Context, case: Case) -> float | Outcome:
    assert _timer
    try:
        with under_test(context.device):
            return _timer.take_turn()
    except KernelError as error:
        return outcome_of_exception(error, case, context.device)
