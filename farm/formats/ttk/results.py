"""What a row of TTK's result file says of its case."""

import math
import re
from collections.abc import Mapping

from farm.errors import BadCell
from farm.formats.ttk.literals import shown
from farm.outcome import Outcome, Status, Timing

_STATUSES = ("precision_status", "memory_oob_status", "perf_status")
_BUILDS = ("dyn", "cst", "bin", "eager", "graph_cst", "graph_dyn", "graph_aclgraph")
_PRECISION = ("precision", *(f"{build}_precision" for build in _BUILDS))
_LATENCY = ("dyn_perf_us", "op_perf_us", "eager_device_perf_us", "cst_perf_us", "bin_perf_us")

_MEASURED = re.compile(r"[\d.]+%|PASS")
_HARMLESS = re.compile(r"SUPPRESSED|(DYN|CST|BIN|STC)_(OFF|UNSUPPORTED)|-*")
_NO_TIME = re.compile(r"[A-Z][A-Z_]+|-*|None")
_TROUBLE = (
    (Status.ERROR, r"\b(GOLDEN_\w+|COMPARE_FAILURE|INPUT_GEN_FAILURE|PARAM_PLAN_FAILURE)"),
    (Status.TIMEOUT, r"\bTIMEOUT"),
    (Status.CRASHED, r"PROFILE_CRASH|Crashed at|\bTRAP\b|(AIC|VEC|RTS)_ERROR|LAUNCH_FAILED|\bRTS_"),
    (Status.UNSUPPORTED, r"\bUNSUPPORTED|_OPERATOR_NOT_FOUND"),
)
"""Markers that say more than "failed", the most telling first."""


def outcome(cells: Mapping[str, str]) -> Outcome:
    """`cells` go by TTK's column names. Raises BadCell for a time that is none."""
    said = {c: cells[c][:300] for c in (*_STATUSES, *_PRECISION, *_LATENCY) if c in cells}
    status = _status(said)
    said = {column: cell for column, cell in said.items() if cell}
    reasons = {Status.PASSED: None, Status.SKIPPED: "executed, but not compared"}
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
    """Older releases print PASS for a case that never ran, so every cell must bear it out."""
    for status, marker in _TROUBLE:
        if re.search(marker, " ".join(said.values())):
            return status
    items = [item.strip() for c in _PRECISION if c in said for item in said[c].split(",")]
    verdict, *checks = (said.get(column, "") for column in _STATUSES)
    sound = all(_MEASURED.fullmatch(cell) or _HARMLESS.fullmatch(cell) for cell in items + checks)
    if sound and verdict in ("PASS", "SKIP"):
        compared = verdict == "PASS" and (not items or any(map(_MEASURED.fullmatch, items)))
        return Status.PASSED if compared else Status.SKIPPED
    return Status.FAILED if not sound or "FAIL" in verdict else Status.ERROR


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
