"""Deciding whose fault an exception is: the kernel's, the row's or the farm's."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from farm.cases.model import Case
from farm.devices.base import Device, Fault
from farm.errors import BadCell, RuntimeFault, TooLarge, Unsupported, describe
from farm.execution.process_state import with_users_changes
from farm.operators.checks import Refusal
from farm.outcome import Outcome, Status
from farm.process.forks import ending_forked_children


class KernelError(Exception):
    """The thing under test raised, or broke its contract. Any other exception is the farm's."""


@contextmanager
def under_test(device: Device) -> Iterator[None]:
    """Blames what goes wrong in the block, or in the work that it queued, on the operator."""
    try:
        with device.no_fallback():
            with with_users_changes(), ending_forked_children():
                yield
            device.synchronize()
    except (Refusal, Unsupported, TooLarge, RuntimeFault, KernelError):
        raise
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt):
            raise
        raise KernelError(describe(error)) from error


def outcome_of_exception(error: BaseException, case: Case, device: Device) -> Outcome:
    if isinstance(error, Unsupported):
        return Outcome(Status.UNSUPPORTED, str(error))
    if isinstance(error, TooLarge):
        return Outcome(Status.SKIPPED, str(error))
    if isinstance(error, BadCell):
        return Outcome(Status.INVALID, f"{case.where}: {error}")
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
