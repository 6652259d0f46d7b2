"""A plain CSV: one row for each case, time and SoC."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache

import pyarrow as pa

from farm.cases.model import Kind
from farm.files.table import column_key
from farm.outcome import Status
from farm.store.importing import spelling
from farm.store.importing.batch import Batch, Given, named_case_id
from farm.store.importing.sheet import Sheet
from farm.store.schema import SCHEMA

log = logging.getLogger(__name__)

REQUIRED = ("started_at", "case_name", "op", "soc", "latency_us")
_OPTIONAL = ("status", "error_ratio", "commit")

_IMPORTED = "imported"
"""Stands for the provider, the timing method and the comparison, none of which the file names."""

_STATUSES = {status.value: status for status in Status} | {
    **dict.fromkeys(("pass", "ok", "success", "yes", "true", "通过", "成功"), Status.PASSED),
    **dict.fromkeys(("fail", "failure", "no", "false", "失败", "不通过"), Status.FAILED),
    "skip": Status.SKIPPED,
    "crash": Status.CRASHED,
}


def is_header(keys: set[str]) -> bool:
    return len(keys.intersection(map(column_key, REQUIRED))) >= 3


def read(sheet: Sheet, given: Given) -> Iterator[Batch]:
    known = {column_key(name) for name in (*REQUIRED, *_OPTIONAL, "")}
    if ignored := [name for name in sheet.names if column_key(name) not in known]:
        log.warning("%s: these columns are ignored: %s", sheet.path, ", ".join(ignored))
    times = sheet.moments("started_at", given.date_order)
    places = sheet.read("soc", spelling.hardware)
    rows = _rows(sheet, given, places)
    runs: dict[tuple[datetime, str], list[int]] = defaultdict(list)
    for row, (time, place) in enumerate(zip(times, places, strict=True)):
        runs[time, place.soc].append(row)
    commits = sheet.texts("commit")
    for (time, soc), members in runs.items():
        commit, *others = dict.fromkeys(filter(None, (commits[row] for row in members))) or [None]
        if others:
            log.warning("%s: the rows of %s are one run, of commit %s", sheet.path, time, commit)
        yield Batch(sheet.path, soc, time, commit or given.commit, rows.take(members))


def _rows(sheet: Sheet, given: Given, places: list[spelling.Hardware]) -> pa.Table:
    ops, names = (sheet.read(column, spelling.required) for column in ("op", "case_name"))
    latencies = sheet.numbers("latency_us", spelling.microseconds, given.decimal_mark)
    errors = sheet.numbers("error_ratio", _error_ratio, given.decimal_mark)
    statuses = sheet.read("status", _status)
    ids = list(map(cache(named_case_id), ops, names))
    timed = {case_id for case_id, latency in zip(ids, latencies, strict=True) if latency}
    columns = {
        "case_id": ids,
        "case_name": names,
        "op": ops,
        "kind": [Kind.PERF.value if case_id in timed else Kind.FUNC.value for case_id in ids],
        "source_line": sheet.lines,
        "soc": [place.soc for place in places],
        "target_soc": [place.soc for place in places],
        "chip": [place.chip for place in places],
        "provider": [given.provider or _IMPORTED] * len(ids),
        "status": list(map(_verdict, statuses, latencies, errors)),
        "error_ratio": errors,
        "error_basis": [None if error is None else _IMPORTED for error in errors],
        "latency_us": latencies,
        "timing_method": [latency and _IMPORTED for latency in latencies],
    }
    return pa.table(columns, pa.schema(map(SCHEMA.field, columns)))


def _status(text: str) -> Status | None:
    if text and text.lower() not in _STATUSES:
        raise ValueError(f"is not one of {', '.join(Status)}")
    return _STATUSES.get(text.lower())


def _error_ratio(text: str, mark: str) -> float | None:
    ratio = spelling.number(text, mark)
    if ratio is not None and not 0 <= ratio < math.inf:
        raise ValueError("must be finite and not negative")
    return ratio


def _verdict(status: Status | None, latency: float | None, error: float | None) -> str:
    """A row without a status passed only if it shows that the case ran."""
    if status is None and error is not None:
        status = Status.FAILED if error > 1 else Status.PASSED
    return (status or (Status.PASSED if latency else Status.SKIPPED)).value
