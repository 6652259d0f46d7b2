"""The `<stem>_result.csv` that TTK writes."""

import re
from collections.abc import Iterator

from farm.errors import BadCell
from farm.formats.ttk import results
from farm.formats.ttk.reader import read_cases
from farm.store.importing import runner_files, spelling
from farm.store.importing.batch import Batch, Given
from farm.store.importing.sheet import Sheet

REQUIRED = ("testcase_name", "precision_status")


def is_header(keys: set[str]) -> bool:
    return "precisionstatus" in keys


def read(sheet: Sheet, given: Given) -> Iterator[Batch]:
    if sheet.has("input_shapes") or sheet.has("tensor_view_shapes"):
        cases = runner_files.full_cases(sheet, read_cases)
    else:
        subject = "api_name" if any(sheet.texts("api_name")) else "op_name"
        cases = runner_files.named_cases(sheet, subject, "testcase_name")
    columns = {}
    for name in (re.sub(r"[\s-]+", "_", name.lower()) for name in sheet.names):
        timed = name.endswith("_perf_us")
        columns[name] = (
            sheet.numbers(name, _time, given.decimal_mark) if timed else sheet.texts(name)
        )
    columns["precision_status"] = sheet.read("precision_status", _verdict)
    outcomes = []
    for row, cells in enumerate(zip(*columns.values(), strict=True)):
        try:
            outcomes.append(results.outcome(dict(zip(columns, cells, strict=True))))
        except BadCell as error:
            raise sheet.refusal(row, str(error)) from error
    return runner_files.batches(sheet, given, "ttk", cases, outcomes, [{}] * len(cases))


def _verdict(text: str) -> str:
    """Returns the verdict in capitals, unless it is a message."""
    return text.upper() if text.isalpha() else text


def _time(text: str, mark: str) -> str:
    """Returns the time as TTK writes it.

    In place of a time it may have a marker, or a crash's message.
    """
    if re.match(r"[A-Z]{4}|[A-Z]+_|Crashed at", text):
        return text
    return str(spelling.microseconds(text, mark) or "")
