"""Calling actors, with Ray's failures turned into the farm's."""

import asyncio
from collections.abc import Awaitable, Collection, Sequence
from typing import Any, TypeVar

import ray

from farm.cluster.executor import ProbeFailed
from farm.errors import FarmError, describe

T = TypeVar("T")


class Lost(Exception):
    """The node or the farm failed, through no fault of a case or a device."""


class HolderLost(Lost):
    """The device is no longer ours."""


class Died(Exception):
    """An executor's process has ended."""

    def __init__(self, *, out_of_memory: bool) -> None:
        self.out_of_memory = out_of_memory


async def from_executor(call: Any) -> Any:
    try:
        return await _result(call)
    except ray.exceptions.RayError as error:
        raise Died(out_of_memory=isinstance(error, ray.exceptions.OutOfMemoryError)) from error


async def from_holder(call: Any) -> Any:
    try:
        return await _result(call)
    except ray.exceptions.RayError as error:
        raise HolderLost("its node, or the holder of its device, was lost") from error


async def _result(call: Any) -> Any:
    answer = asyncio.wrap_future(call.future())
    answer.add_done_callback(asyncio.Future.exception)  # Or an error that nobody awaits is logged.
    try:
        # Shielded, because Ray complains if it completes a future that has been cancelled.
        return await asyncio.shield(answer)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, FarmError | ProbeFailed):
            raise error.cause from None
        raise Lost(f"the farm failed on the node: {describe(error.cause)}") from error


async def gather_all(awaitables: Sequence[Awaitable[T]]) -> list[T]:
    """Works as `asyncio.gather` does, except that the first failure cancels the rest."""
    futures = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*futures)
    finally:
        await cancel_all(futures)


async def cancel_all(futures: Collection[asyncio.Future[Any]]) -> None:
    for future in futures:
        future.cancel()
    await asyncio.gather(*futures, return_exceptions=True)
