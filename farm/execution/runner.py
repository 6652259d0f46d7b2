"""Runs a case of any format, and turns whatever is raised into its outcome."""

import pkgutil
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from farm.cases.model import Case
from farm.devices.base import Device, Fault
from farm.errors import BadCell, TooLarge, Unsupported, describe
from farm.execution.context import Context
from farm.operators.checks import Refusal
from farm.outcome import Outcome, Status

Runner = Callable[[Case, Context], Outcome]


class KernelError(Exception):
    """The thing under test raised, or broke its contract. Any other exception is the farm's."""


@contextmanager
def under_test(device: Device) -> Iterator[None]:
    """Blames what goes wrong in the block, or in the work that it queued, on the operator."""
    try:
        with device.no_fallback():
            yield
            device.synchronize()
    except (Refusal, Unsupported, TooLarge, KernelError):
        raise
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            raise
        raise KernelError(describe(error)) from error


def run_case(case: Case, context: Context) -> Outcome:
    start = time.perf_counter()
    try:
        outcome = _runner(case.runner)(case, context)
    except Unsupported as error:
        outcome = Outcome(Status.UNSUPPORTED, str(error))
    except TooLarge as error:
        outcome = Outcome(Status.SKIPPED, str(error))
    except BadCell as error:
        outcome = Outcome(Status.INVALID, f"{case.where}: {error}")
    except (Exception, SystemExit) as error:
        outcome = _of_exception(error, context.device)
    poisoned = outcome.poisoned or context.device.spent
    return replace(outcome, duration_s=time.perf_counter() - start, poisoned=poisoned)


@cache
def _runner(name: str) -> Runner:
    runner: Runner = pkgutil.resolve_name(name)
    return runner


def _of_exception(error: BaseException, device: Device) -> Outcome:
    blamed = isinstance(error, KernelError)
    cause = (error.__cause__ or error) if blamed else error
    fault = device.classify(cause)
    if not blamed:
        status = Status.ERROR
    elif fault is Fault.OUT_OF_MEMORY:
        status = Status.OOM
    elif fault or isinstance(cause, SystemExit):
        status = Status.CRASHED
    else:
        status = Status.FAILED
    return Outcome(
        status,
        str(error) if blamed else describe(error),
        judged_by="provider" if blamed else None,
        log="".join(traceback.format_exception(cause)),
        poisoned=fault is not None or status is Status.CRASHED,
    )
