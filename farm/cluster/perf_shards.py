"""What a shard of perf cases needs besides its cases: the chip's peaks, and a profiler."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from farm.cluster.calls import Died, Lost, from_executor
from farm.cluster.remote import RemoteExecutor
from farm.cluster.setup import KnownPeaks
from farm.cluster.tasks import Attempt, Uncertainty
from farm.errors import FarmError
from farm.outcome import Outcome, PendingTiming, Status
from farm.profilers.base import EXPORT_S

log = logging.getLogger(__name__)

_PEAKS_S = 120


async def measure_peaks(executor: RemoteExecutor, peaks: KnownPeaks | None) -> bool:
    """Measures them if they are due. Returns False if the executor must run nothing more."""
    chip = executor.identity.chip
    if not (peaks and peaks.are_due(chip)):
        return True
    try:
        measuring = from_executor(executor.actor.measure_peaks.remote())
        peaks.add(chip, await asyncio.wait_for(measuring, _PEAKS_S))
    except (FarmError, Died, asyncio.TimeoutError, OSError) as error:
        cause = str(error) or "its executor died or hung"
        log.warning("the peaks of %s were not measured: %s", chip, cause)
        peaks.give_up(chip)
        return False
    return True


@asynccontextmanager
async def one_profiler_session(
    executor: RemoteExecutor, report: Callable[[Attempt], None]
) -> AsyncIterator[Callable[[Attempt], None]]:
    """Yields what takes the block's attempts. They are reported, in order, when it ends.

    If the executor ends before the session does, the cases that it had timed run again.
    """
    attempts: list[Attempt] = []
    try:
        await from_executor(executor.actor.share_profiler.remote())
    except Died:
        raise Lost("its executor died between cases") from None
    try:
        yield attempts.append
        if not any(attempt.outcome.poisoned for attempt in attempts):
            with suppress(Died, asyncio.TimeoutError):
                call = executor.actor.finish_profiler.remote([each.outcome for each in attempts])
                outcomes = await asyncio.wait_for(from_executor(call), 2 * EXPORT_S)
                attempts = [replace(a, outcome=o) for a, o in zip(attempts, outcomes, strict=True)]
    finally:
        for attempt in attempts:
            if isinstance(attempt.outcome.timing, PendingTiming):
                outcome = Outcome(Status.ERROR, "its executor ended before the profiler's session")
                attempt = replace(attempt, outcome=outcome, uncertainty=Uncertainty.LOST)
            report(attempt)
