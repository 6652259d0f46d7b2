"""What a row of TTK's result file says of its case."""

import math
import re
from collections.abc import Mapping

from farm.errors import BadCell, shown
from farm.outcome import Outcome, Status, Timing

_STATUSES = ("precision_status", "memory_oob_status", "perf_status")
_BUILDS = ("dyn", "cst", "bin", "eager", "graph_cst", "graph_dyn", "graph_aclgraph")
_PRECISION = ("precision", *(f"{build}_precision" for build in _BUILDS))
_LATENCY = ("dyn_perf_us", "op_perf_us", "eager_device_perf_us", "cst_perf_us", "bin_perf_us")

_NOT_RUN = re.compile(
    r"SUPPRESSED|(DYN|CST|BIN|STC)_(OFF|UNSUPPORTED)|DYN_INPUT_MISSING"
    r"|COMPILE_ONLY|SUCC|MANUAL_DATA_PREPARED|SKIP|None|-*"
)
_ABSENT = re.compile(r"UNSUPPORTED|\w+_OPERATOR_NOT_FOUND")
"""One build or mode lacks the operator. This says nothing of the others."""
_FAILING = re.compile(r"FAIL|NO_OUTPUT|UNKNOWN|\d+ vs \d+|[A-Z_]*(FAILURE|FAILED|_ERROR)\b.*")
_NO_TIME = re.compile(r"[A-Z][A-Z_]+|-*|None")
_TROUBLE = (
    (
        Status.ERROR,
        r"\b(GOLDEN_\w+|TOLERANCE_INVALID"
        r"|(COMPARE|INPUT_GEN|OUTPUT_GEN|PARAM_PLAN|MANUAL_DATA_\w+)_FAILURE)",
    ),
    (Status.TIMEOUT, r"\bTIMEOUT"),
    (Status.CRASHED, r"PROFILE_CRASH|Crashed at|\bTRAP\b|(AIC|VEC|RTS)_ERROR|LAUNCH_FAILED|\bRTS_"),
)
"""Markers that say more than "failed". The most informative comes first."""


def outcome(cells: Mapping[str, str]) -> Outcome:
    """`cells` go by TTK's column names. Raises BadCell for a time that is none."""
    said = {c: cells[c][:300] for c in (*_STATUSES, *_PRECISION, *_LATENCY) if c in cells}
    status = _status(said)
    said = {column: cell for column, cell in said.items() if cell}
    only_compiled = said.get("precision_status") == "COMPILE_ONLY"
    unchecked = "compiled, but not run" if only_compiled else "executed, but not compared"
    reasons = {Status.PASSED: None, Status.SKIPPED: unchecked}
    told = ", ".join(f"{column} {cell}" for column, cell in said.items()) or "no verdict"
    return Outcome(
        status,
        reasons.get(status, f"TTK: {told}"),
        judged_by="provider",
        reference="ttk" if status in (Status.PASSED, Status.FAILED) else None,
        timing=_timing(said) if status in reasons else None,
        details={"ttk": said | {"precision_metrics": cells.get("precision_metrics", "")[:2000]}},
    )


def _status(said: Mapping[str, str]) -> Status:
    """Older releases print PASS for a case that never ran, so every cell must confirm it."""
    for status, marker in _TROUBLE:
        if re.search(marker, " ".join(said.values())):
            return status
    items = [item.strip() for c in _PRECISION if c in said for item in said[c].split(",")]
    times = [said[column] for column in _LATENCY if column in said]
    verdict, memory, perf = (said.get(column, "") for column in _STATUSES)
    if any(map(_FAILING.fullmatch, [*items, *times, memory])):
        return Status.FAILED
    # A spec's own `compare` may give any text as the precision. Then the verdict decides.
    compared = not all(_NOT_RUN.fullmatch(item) or _ABSENT.fullmatch(item) for item in items)
    if not compared and any(map(_ABSENT.fullmatch, [*items, *times, verdict])):
        return Status.UNSUPPORTED
    checks_hold = all(cell == "PASS" or _NOT_RUN.fullmatch(cell) for cell in (memory, perf))
    if "FAIL" in verdict or not checks_hold:
        return Status.FAILED
    if verdict == "PASS" and (compared or not items):
        return Status.PASSED
    return Status.SKIPPED if verdict in ("PASS", "SKIP", "COMPILE_ONLY") else Status.ERROR


def _timing(said: Mapping[str, str]) -> Timing | None:
    for column in _LATENCY:
        if _NO_TIME.fullmatch(cell := said.get(column, "")):
            continue
        try:
            latency = float(cell)
        except ValueError:
            latency = math.nan
        if not 0 <= latency < math.inf:
            raise BadCell(column, f"{shown(cell)} is not a time in microseconds")
        if latency:
            return Timing(latency, f"ttk/{column}")
    return None
