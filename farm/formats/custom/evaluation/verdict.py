"""The executor's part of an evaluation: it starts the children, and gives the verdict."""

import io
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from farm.devices.base import Device, Fault
from farm.execution.building import snapshot
from farm.execution.building.failures import Stopped
from farm.execution.context import Context
from farm.formats.custom.evaluation import gates
from farm.formats.custom.evaluation.candidate import examine
from farm.formats.custom.evaluation.messages import PROGRESS, EvaluationRequest, serve
from farm.formats.custom.evaluation.models import SOURCES
from farm.formats.custom.evaluation.reference import list_steps, prepare
from farm.formats.custom.job import (
    EXPECTED_SPEEDUPS,
    BuildStage,
    CustomOperatorJob,
    StageCase,
    Step,
)
from farm.outcome import Outcome, Status, Timing
from farm.peaks import Cost
from farm.process.worker import Worker, WorkerEnded

_OF_FAULT = {None: Status.FAILED, Fault.OUT_OF_MEMORY: Status.OOM, Fault.DEVICE: Status.CRASHED}


def steps(case: StageCase, context: Context) -> list[Step]:
    """Returns a step for each thing to evaluate.

    If they cannot be listed, the evaluation says why.
    """
    try:
        listed = _ask(list_steps, _request(case, context), case, context)["steps"]
    except Stopped:
        listed = [{}]
    return [Step(stage=BuildStage.EVALUATE, **fields) for fields in listed]


def evaluate(
    case: StageCase, context: Context, products: Sequence[Path], env: Mapping[str, str]
) -> Outcome:
    request = _request(case, context)
    try:
        truth = _ask(prepare, request, case, context)
    except Stopped as stopped:
        raise Stopped(
            Status.ERROR, f"the reference failed: {stopped}", stopped.outcome.log
        ) from None
    rounds = truth["rounds"]
    request = replace(
        request,
        rounds=tuple((each["title"], each["inputs"]) for each in rounds),
        output_bytes=tuple(sorted({out.nbytes for each in rounds for out in each["plain"]})),
        products=tuple(products),
    )
    # The child cannot tell whether the card is shared, since this process has it open too.
    shared = context.device.used_by_others()
    claim = _ask(examine, request, case, context, env)
    shared = shared or context.device.used_by_others()

    outcome = _precision(case.job, truth, claim["answers"])
    if outcome.status is Status.PASSED and claim["objection"]:
        outcome = replace(outcome, status=Status.FAILED, reason=claim["objection"])
    if outcome.status is Status.PASSED:
        timing = Timing(**claim["timing"])
        outcome = _speed(case.job, outcome, replace(timing, disturbed=timing.disturbed or shared))
        outcome = replace(outcome, cost=Cost(**truth["cost"]))
    outcome.details["notes"] += truth["notes"]
    reference = f"Model {truth['digest']} in float64, torch {torch.__version__}"
    return replace(outcome, judged_by="provider", reference=reference, log=claim["log"])


def _precision(job: CustomOperatorJob, truth: Mapping[str, Any], answers: Sequence[Any]) -> Outcome:
    """Returns the outcome of the first round that fails, or else that of the given inputs."""
    outcomes = []
    for each, answer in zip(truth["rounds"], answers, strict=True):
        outcome = gates.compare(
            job.gate, answer, each["golden"], each["plain"], quantized=truth["quantized"]
        )
        assert outcome.accuracy
        rate = 1 - outcome.accuracy.bad_elements / max(outcome.accuracy.elements, 1)
        # Rounded down, so that a near miss never reads as 100%.
        note = f"match rate {int(rate * 1e6) / 1e4:.4f}% under rule {job.gate.rule}"
        outcomes.append(
            replace(outcome, details=outcome.details | {"match_rate": rate, "notes": [note]})
        )
        if outcome.status is not Status.PASSED:
            return replace(outcomes[-1], reason=f"on {each['title']}, {outcome.reason}")
    return outcomes[0]


def _speed(job: CustomOperatorJob, outcome: Outcome, timing: Timing) -> Outcome:
    speedup, least = timing.speedup or 0, job.gate.min_speedup
    note = (
        f"speedup {speedup:.2f}x ({timing.latency_us:,.1f} us "
        f"against {timing.baseline_latency_us:,.1f} us)"
    )
    details = outcome.details | {"notes": [*outcome.details["notes"], note]}
    if job.operator_class:
        low, high = details["expected_speedup"] = EXPECTED_SPEEDUPS[job.operator_class]
        details["notes"].append(f"{low:g}-{high:g}x is usual for {job.operator_class} operators")
    outcome = replace(outcome, timing=timing, details=details)
    if least and speedup <= least:
        reason = f"the speedup is {speedup:.2f}x, and must be over {least:g}x"
        if timing.disturbed:
            details["notes"].append(f"{reason}, but another process disturbed the timing")
            return outcome
        return replace(outcome, status=Status.FAILED, reason=reason)
    return outcome


def _request(case: StageCase, context: Context) -> EvaluationRequest:
    device, settings = context.device, context.settings
    threads = torch.get_num_threads()
    return EvaluationRequest(
        case.job,
        device.kind,
        device.index,
        settings.seed,
        case.step.entry,
        settings.timing,
        threads,
    )


def _ask(
    work: Callable[[EvaluationRequest, Device], dict[str, Any]],
    request: EvaluationRequest,
    case: StageCase,
    context: Context,
    env: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Runs `work` in a fresh process and folder, which are gone before the next ones are made."""
    with tempfile.TemporaryDirectory(dir=context.scratch) as scratch:
        folder = Path(scratch)
        snapshot.unpack(context.locate(case.sources), folder / SOURCES)
        (folder / PROGRESS).write_text("")
        timeout = case.job.timeout or context.settings.timeout
        answer: dict[str, Any]
        with closing(Worker([work.__module__], env, folder, plain_answers=True)) as worker:
            try:
                saved = worker.call(serve, work, request, timeout=timeout)
                answer = torch.load(io.BytesIO(saved), weights_only=True)
                status = _OF_FAULT[answer.get("fault")]
            except WorkerEnded as ended:
                answer = {"problem": f"the process {ended}"}
                status = Status.TIMEOUT if ended.timed_out else Status.CRASHED
            log = worker.take_log()
        activity = (folder / PROGRESS).read_text()
    if "problem" in answer:
        raise Stopped(status, f"{activity and f'on {activity}, '}{answer['problem']}", log)
    return answer | {"log": log}
