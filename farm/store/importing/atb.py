"""The `<stem>_csvopstest_result.csv` that ATB's runner writes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from farm.cases.model import Case, Kind
from farm.formats.atb.reader import read_cases
from farm.outcome import Outcome, Status, Timing
from farm.store.importing import runner_files, spelling
from farm.store.importing.batch import Batch, Given
from farm.store.importing.sheet import Sheet

REQUIRED = ("CaseName", "OpName", "CasePassed")

_TIMING_METHOD = "atb-runner/host-total"
_PRECISION = ("Error0.1‰", "Error0.5‰", "Error1‰", "Error4‰", "Error5‰", "Error+/-1")
_KEPT = ("Result", *_PRECISION, "PrecisionPercent", "EBPercent")
_VERDICTS = {"yes": Status.PASSED, "no": Status.FAILED, "": Status.SKIPPED, "nan": Status.SKIPPED}


def is_header(keys: set[str]) -> bool:
    return "casepassed" in keys


def read(sheet: Sheet, given: Given) -> Iterator[Batch]:
    cases = _cases(sheet)
    statuses = sheet.read("CasePassed", _status)
    totals = sheet.numbers("TotalTime(us)", spelling.microseconds, given.decimal_mark)
    kept = {name: sheet.texts(name) for name in _KEPT}
    expected, setups = sheet.texts("ExpectedError"), sheet.texts("SetupTime(us)")
    outcomes = []
    for row, error in enumerate(sheet.texts("ActualError")):
        details = {name: texts[row] for name, texts in kept.items() if texts[row]}
        status, total = statuses[row], totals[row]
        reason = f"ATB's runner reported {error} {details.get('Result', '')}"
        # `Result` counts a row that stops at a stage as `fail`, even when it is meant to stop.
        if status is Status.PASSED and not re.match(r"[CISE]:", expected[row] or error):
            if re.search(r"fail:\s*[1-9]", details.get("Result", "")):
                status = Status.FAILED
            elif _unverified(sheet, setups[row], total, details):
                status, reason = Status.SKIPPED, "executed, but not compared"
        # A Function row's time is that of one cold call.
        timed = cases[row].kind is Kind.PERF
        outcomes.append(
            Outcome(
                status,
                reason=None if status is Status.PASSED else " ".join(reason.split()),
                judged_by="provider",
                actual_error=error or None,
                timing=Timing(total, _TIMING_METHOD) if total and timed else None,
                details=details,
            )
        )
    extras = [{"host_total_us": total} for total in totals]
    return runner_files.batches(sheet, given, "atb", cases, outcomes, extras)


def _unverified(sheet: Sheet, setup: str, total: float | None, details: dict[str, str]) -> bool:
    """With `--skip_verify` the runner says Yes, and leaves the total and the precision empty."""
    has_columns = sheet.has("TotalTime(us)") and sheet.has("PrecisionPercent")
    return has_columns and bool(setup) and total is None and details.keys() <= {"Result"}


def _cases(sheet: Sheet) -> list[Case]:
    if sheet.has("InShape"):
        return runner_files.full_cases(sheet, read_cases)
    cases = runner_files.named_cases(sheet, "OpName", "CaseName")
    perf = sheet.read("TestType", lambda text: text.lower() == "performance")
    return [replace(c, kind=Kind.PERF) if p else c for c, p in zip(cases, perf, strict=True)]


def _status(text: str) -> Status:
    if text.lower() not in _VERDICTS:
        raise ValueError("is neither Yes nor No")
    return _VERDICTS[text.lower()]
