"""The executor's part of an evaluation: it starts the children, and gives the verdict."""

import os
import pickle
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import farm
from farm.custom.evaluation import gates
from farm.custom.evaluation.messages import ANSWER, PROGRESS, REQUEST, Request
from farm.custom.evaluation.models import SOURCES
from farm.custom.job import EXPECTED_SPEEDUPS, CustomOperatorJob, Stage, StageCase, Step
from farm.devices.base import Fault
from farm.execution.building import children, snapshot
from farm.execution.building.failures import Stopped
from farm.execution.context import Context
from farm.outcome import Outcome, Status, Timing

_OF_FAULT = {None: Status.FAILED, Fault.OUT_OF_MEMORY: Status.OOM, Fault.DEVICE: Status.CRASHED}


def steps(case: StageCase, context: Context) -> list[Step]:
    """One for each thing to evaluate. If that cannot be found out, the evaluation says why."""
    try:
        listed = _ask("listing", _request(case, context), case, context)["steps"]
    except Stopped:
        listed = [{}]
    return [Step(stage=Stage.EVALUATE, **fields) for fields in listed]


def evaluate(
    case: StageCase, context: Context, products: Sequence[Path], env: Mapping[str, str]
) -> Outcome:
    request = _request(case, context)
    try:
        truth = _ask("reference", request, case, context)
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
    claim = _ask("candidate", request, case, context, env)
    shared = shared or context.device.used_by_others()

    outcome = _precision(case.job, truth, claim["answers"])
    if outcome.status is Status.PASSED and claim["objection"]:
        outcome = replace(outcome, status=Status.FAILED, reason=claim["objection"])
    if outcome.status is Status.PASSED:
        outcome = _speed(case.job, outcome, Timing(**claim["timing"] | {"disturbed": shared}))
    outcome.details["notes"] += truth["notes"]
    reference = f"Model {truth['digest']} in float64, torch {torch.__version__}"
    return replace(outcome, judged_by="provider", reference=reference, log=claim["log"])


def _precision(job: CustomOperatorJob, truth: Mapping[str, Any], answers: Sequence[Any]) -> Outcome:
    """That of the first round that fails, or else of the given inputs."""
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
        return replace(outcome, status=Status.FAILED, reason=reason)
    return outcome


def _request(case: StageCase, context: Context) -> Request:
    device, settings = context.device, context.settings
    threads = torch.get_num_threads()
    return Request(
        case.job,
        device.kind,
        device.index,
        settings.seed,
        case.step.entry,
        settings.timing,
        threads,
    )


def _ask(
    child: str,
    request: Request,
    case: StageCase,
    context: Context,
    env: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Runs it in a folder of its own, which is gone before the next child starts."""
    paths = [os.environ.get("PYTHONPATH"), str(Path(farm.__file__).parents[1])]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **(env or {})}
    with tempfile.TemporaryDirectory(dir=context.scratch) as scratch:
        folder = Path(scratch)
        snapshot.unpack(context.locate(case.sources), folder / SOURCES)
        (folder / REQUEST).write_bytes(pickle.dumps(request))
        (folder / PROGRESS).write_text("")
        command = [sys.executable, "-X", "faulthandler", "-m", f"{__package__}.{child}"]
        timeout = case.job.timeout or context.settings.timeout
        finished = children.run(command, folder, timeout, variables)
        activity = (folder / PROGRESS).read_text()
        where = f"on {activity}, " if activity else ""
        if finished.code != 0 or not (folder / ANSWER).exists():
            status = Status.TIMEOUT if finished.code is None else Status.CRASHED
            raise Stopped(status, f"{where}the process {finished.ending}", finished.log)
        answer: dict[str, Any] = torch.load(folder / ANSWER, weights_only=True)
    if "problem" in answer:
        raise Stopped(_OF_FAULT[answer["fault"]], where + answer["problem"], finished.log)
    return answer | {"log": finished.log}
