"""The runner of a simulator job's cases: a test's build, and then each of its GoogleTest cases."""

import tempfile
from dataclasses import replace
from pathlib import Path

from farm.errors import Unsupported
from farm.execution.building.failures import Stopped
from farm.execution.context import Context
from farm.formats.simulator import gtest
from farm.formats.simulator.build import built
from farm.formats.simulator.job import SimulatorCase
from farm.formats.simulator.logs import cycles
from farm.formats.simulator.logs.instructions import find_units
from farm.outcome import Outcome, Status


def run(case: SimulatorCase, context: Context) -> Outcome:
    try:
        return _run_test(case, case.gtest, context) if case.gtest else _build(case, context)
    except Stopped as stopped:
        return stopped.outcome


def _build(case: SimulatorCase, context: Context) -> Outcome:
    filters = case.job.tests[0].filter or case.job.filter
    with built(case, context) as build:
        matches = {pattern: build.program.listed(pattern) for pattern in filters}
    names = [name for name in build.cases if any(name in found for found in matches.values())]
    outcome = Outcome(
        Status.PASSED,
        judged_by="provider",
        log=build.log,
        details={"reused": build.reused, "versions": build.versions},
        follow_ups=tuple(map(case.of_gtest, names)),
    )
    for pattern, found in matches.items():
        if all(map(gtest.is_disabled, found)):
            example = f", such as {build.cases[0]}" if build.cases else ""
            reason = f"the filter {pattern!r} matches none of the enabled cases{example}"
            return replace(outcome, status=Status.ERROR, reason=reason, judged_by=None)
    return outcome


def _run_test(case: SimulatorCase, name: str, context: Context) -> Outcome:
    if case.job.mode == "npu" and context.device.kind != "npu":
        raise Unsupported(f"npu mode needs an NPU, and this sweep runs on {context.device.kind}")
    with tempfile.TemporaryDirectory(dir=context.scratch) as scratch:
        folder = Path(scratch, "build")
        with built(case, context) as build:
            program = build.copy_for(name, folder)
        outcome = program.run(name, case.job.timeout or context.settings.timeout)
        outcome = replace(
            outcome,
            details={"versions": build.versions},
            artifacts={"gtest.log": (outcome.log or "").encode()},
        )
        if case.job.mode != "sim":
            return outcome
        if outcome.status is Status.PASSED:
            outcome = _with_cycles(outcome, folder)
        return _with_logs(outcome, folder, case.job.keep_logs_mb)


def _with_cycles(outcome: Outcome, folder: Path) -> Outcome:
    units = find_units(folder)
    totals = [cycles.totals(unit) for unit in units]
    span = cycles.span(totals)
    details = outcome.details | {
        "units": [each.record() for each in totals],
        "unread_lines": sum(log.cut + log.unknown for unit in units for log in unit.logs),
    }
    unknown = "no cycle count: the simulator did not write both instruction logs"
    details["notes"] = [unknown if span is None else f"{span:,} cycles"]
    return replace(outcome, cycles=span, details=details)


def _with_logs(outcome: Outcome, folder: Path, budget_mb: float) -> Outcome:
    """Keeps whole files while they fit, the instruction logs first."""
    logs = [*folder.rglob("*.dump"), *folder.rglob("*_summary_log")]
    artifacts, left_out, room = dict(outcome.artifacts), [], budget_mb * 2**20
    for log in sorted(logs, key=lambda log: (".instr_" not in log.name, log)):
        size = log.stat().st_size
        if size > room:
            left_out.append(log.name)
        elif size:
            artifacts[log.name], room = log.read_bytes(), room - size
    details = outcome.details | ({"logs_left_out": left_out} if left_out else {})
    return replace(outcome, artifacts=artifacts, details=details)
