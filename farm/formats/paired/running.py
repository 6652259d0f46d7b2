"""Running a batch in an executor, which itself loads none of the builds."""

import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TypeVar

import torch

from farm.cases.model import Case
from farm.errors import FarmError
from farm.execution.building import snapshot
from farm.execution.context import Context
from farm.formats.case_runner import ChildProcess, Setup
from farm.formats.paired import child
from farm.formats.paired.batch import RESULT, PairedBatch, Side, SideResult
from farm.formats.paired.servers import servers_for
from farm.outcome import Outcome, Status, Timing
from farm.process import environment
from farm.process.libraries import is_library, library_hash, library_name
from farm.process.worker import Worker

T = TypeVar("T")

_FEWEST_TURNS, _MOST_TURNS = 3, 15
_TURNS_US = 15_000
"""A slow kernel gets fewer turns, so that the latencies of one side add up to about this."""


class _Unloadable(Exception):
    """A side has no process. Its result says why."""


def run_batch(batch: PairedBatch, context: Context) -> Outcome:
    results = [SideResult() for _ in batch.sides]
    try:
        with environment.undone():
            sides = [_LoadedSide(*each, context) for each in zip(batch.sides, results, strict=True)]
            for _ in range(batch.rounds):
                random.shuffle(sides)
                (_time_round if batch.timed else _check_round)(sides, batch.cases, context)
    except _Unloadable:
        pass
    try:
        context.device.probe()
    except Exception:
        return Outcome(Status.ERROR, "the device failed its probe afterwards", poisoned=True)
    return Outcome(Status.PASSED, details={RESULT: results})


class _LoadedSide:
    """One side on this node, with its process of the present round."""

    def __init__(self, side: Side, result: SideResult, context: Context) -> None:
        self.result = result
        self._side = side
        self._context = context
        with self._loading():
            build = None
            if archive := side.artifacts:
                build = snapshot.unpacked(replace(archive, path=str(context.locate(archive))))
                for path in filter(is_library, snapshot.files_below(build)):
                    hashes = result.artifact_libraries.setdefault(library_name(path), [])
                    hashes.append(library_hash(path))
            self.variables = environment.resolve(
                side.environment.setup, side.environment.env, build
            )

    @contextmanager
    def in_fresh_process(
        self, server: Worker, cases: Sequence[Case], cores: set[int]
    ) -> Iterator[None]:
        """In the block, `call` reaches a fresh process."""
        context = self._context
        plugins = tuple(map(context.locate, self._side.plugins))
        files: dict[str, Path] = {f.digest: context.locate(f) for c in cases for f in c.files}
        setup = Setup(
            context.device.kind,
            self._side.settings,
            context.soc,
            plugins,
            (),
            self.variables,
            files,
        )
        self._process = ChildProcess(setup, server)
        self._server, self._cores = server, cores
        self._operators = {case.op for case in cases}
        self.result.rounds.append([])
        try:
            self._describe()
            yield
        finally:
            server.end_child()

    def call(self, function: Callable[..., T], *args: object) -> T | Outcome:
        limit = self._side.settings.timeout
        with self._loading():
            if not self._server.has_child:
                self._process.call(child.settle, torch.get_num_threads(), self._cores, limit=limit)
            return self._process.call(function, *args, limit=limit)

    def _describe(self) -> None:
        answer = self.call(child.describe, self._operators)
        with self._loading():
            if isinstance(answer, Outcome):
                raise FarmError(f"before any case ran, {answer.reason}")
        pid, self.result.provider, self.result.versions = answer
        self.result.pids.append(pid)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except FarmError as error:
            self.result.problem = str(error)
            raise _Unloadable from error


def _check_round(sides: Sequence[_LoadedSide], cases: Sequence[Case], _context: Context) -> None:
    for side in sides:
        (server,) = servers_for([side.variables])
        with side.in_fresh_process(server, cases, os.sched_getaffinity(0)):
            side.result.rounds[-1].extend(side.call(child.check, case) for case in cases)


def _time_round(sides: Sequence[_LoadedSide], cases: Sequence[Case], context: Context) -> None:
    cores = os.sched_getaffinity(0)
    if context.device.kind == "cpu":  # The device is one core, and both sides must have the same.
        cores = {random.choice(sorted(cores))}
    one, other = sides
    servers = servers_for([one.variables, other.variables])
    with (
        one.in_fresh_process(servers[0], cases, cores),
        other.in_fresh_process(servers[1], cases, cores),
    ):
        for case in cases:
            for side, outcome in zip(sides, _time_case(sides, case), strict=True):
                side.result.rounds[-1].append(outcome)


def _time_case(sides: Sequence[_LoadedSide], case: Case) -> list[Outcome]:
    """The sides take turns in random order, so that whatever the host does hits both alike."""
    methods = [side.call(child.stage, case) for side in sides]
    if any(isinstance(method, Outcome) for method in methods):
        return list(map(_untimed, methods))
    samples: list[list[float]] = [[] for _ in sides]
    for turns in range(1, _MOST_TURNS + 1):
        for index in random.sample(range(len(sides)), len(sides)):
            if isinstance(sample := sides[index].call(child.take_turn, case), Outcome):
                return [_untimed(sample if side is sides[index] else None) for side in sides]
            samples[index].append(sample)
        if turns >= _FEWEST_TURNS and turns * min(map(min, samples)) > _TURNS_US:
            break
    return [
        Outcome(
            Status.SKIPPED,
            "timed in turns with another build, and not compared",
            timing=Timing(median(taken), f"{method}/turns", samples_us=tuple(taken)),
        )
        for method, taken in zip(methods, samples, strict=True)
    ]


def _untimed(answer: object) -> Outcome:
    if isinstance(answer, Outcome):
        return answer
    return Outcome(Status.SKIPPED, "the other build could not be timed")
