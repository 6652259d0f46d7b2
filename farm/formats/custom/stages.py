"""The runner of a custom operator's cases. Each stage's outcome brings the next stage with it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from farm.errors import Unsupported
from farm.execution.building import cache, snapshot
from farm.execution.building.failures import Stopped
from farm.execution.context import Context
from farm.formats.custom.evaluation import verdict
from farm.formats.custom.job import BuildStage, StageCase, Step
from farm.formats.custom.toolchains.ascendc import AscendC
from farm.formats.custom.toolchains.base import Toolchain
from farm.formats.custom.toolchains.cpp import Cpp
from farm.outcome import Outcome, Status


def run(case: StageCase, context: Context) -> Outcome:
    start, stage, blocked_by = time.perf_counter(), case.step.stage, case.step.blocked_by
    if blocked_by:
        outcome = Outcome(Status.SKIPPED, f"the {blocked_by} stage did not pass")
    else:
        toolchain = AscendC(case.job) if case.job.toolchain == "ascendc" else Cpp(case.job)
        try:
            outcome = _STAGES[stage](case, context, toolchain)
        except Stopped as stopped:
            outcome = replace(stopped.outcome, log=toolchain.take_log() or stopped.outcome.log)
    if stage.next and not outcome.follow_ups:
        passed = outcome.status is Status.PASSED
        step = Step(stage=stage.next, blocked_by=None if passed else blocked_by or stage)
        outcome = replace(outcome, follow_ups=(case.then(step),))
    return _described(outcome, case, time.perf_counter() - start)


def _described(outcome: Outcome, case: StageCase, seconds: float) -> Outcome:
    """Adds what summaries and reports show of a stage."""
    headline = ", ".join(
        [f"{outcome.status} in {seconds:.1f} s", *outcome.details.get("notes", ())]
    )
    stage = {"name": case.step.stage.value, "status": outcome.status.value, "seconds": seconds}
    return replace(outcome, details=outcome.details | {"stages": [stage], "notes": [headline]})


@dataclass(frozen=True)
class _Made:
    work: Path
    products: list[Path]
    log: str
    reused: bool

    def outcome(self) -> Outcome:
        notes = ["reused, as nothing has changed"] if self.reused else []
        details = {"reused": self.reused, "folder": str(self.work), "notes": notes}
        return Outcome(Status.PASSED, judged_by="provider", log=self.log or None, details=details)


@contextmanager
def _made(
    case: StageCase, context: Context, toolchain: Toolchain, stage: BuildStage
) -> Iterator[_Made]:
    """Does whatever this node still lacks up to `stage`, since stages may land on other nodes."""
    job, sources = case.job, case.sources
    key = (sources.digest, job.name, job.toolchain, job.flags, toolchain.versions())
    with cache.entry(job.cache, *key) as entry:
        work = entry.folder / "operator"

        def generate(work: Path) -> list[Path]:
            snapshot.unpack(context.locate(sources), work)
            return toolchain.generate(work)

        def once(step: BuildStage, make: Callable[[Path], list[Path]]) -> _Made:
            def record() -> dict[str, Any]:
                return {"products": [*map(str, make(work))], "log": toolchain.take_log()}

            made, reused = entry.once(step, record)
            return _Made(work, [*map(Path, made["products"])], made["log"], reused)

        project = once(BuildStage.GENERATE, generate)
        yield project if stage is BuildStage.GENERATE else once(BuildStage.BUILD, toolchain.build)


def _environment(case: StageCase, context: Context, toolchain: Toolchain) -> Outcome:
    versions = toolchain.versions()
    toolchain.check()
    log = "\n".join([*versions, toolchain.take_log()])
    return Outcome(Status.PASSED, log=log, details={"versions": versions, "notes": versions[:2]})


def _generate(case: StageCase, context: Context, toolchain: Toolchain) -> Outcome:
    with _made(case, context, toolchain, BuildStage.GENERATE) as project:
        return project.outcome()


def _build(case: StageCase, context: Context, toolchain: Toolchain) -> Outcome:
    with _made(case, context, toolchain, BuildStage.BUILD) as build:
        outcome = build.outcome()
    return replace(outcome, follow_ups=tuple(map(case.then, verdict.steps(case, context))))


def _evaluate(case: StageCase, context: Context, toolchain: Toolchain) -> Outcome:
    if not case.on_host and context.device.kind != "npu":
        raise Unsupported(f"AscendC needs an NPU, and this sweep runs on {context.device.kind}")
    with _made(case, context, toolchain, BuildStage.BUILD) as build:
        toolchain.take_log()
    return verdict.evaluate(case, context, build.products, toolchain.environment(build.work))


_STAGES = {
    BuildStage.ENVIRONMENT: _environment,
    BuildStage.GENERATE: _generate,
    BuildStage.BUILD: _build,
    BuildStage.EVALUATE: _evaluate,
}
