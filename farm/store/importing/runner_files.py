"""What ATB's and TTK's result files have in common: each row repeats its case, and has no time."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any, ClassVar, TypeVar

import pyarrow as pa

from farm.cases.model import Case, InvalidCase, Source
from farm.errors import FarmError
from farm.files.table import Table
from farm.outcome import TESTED, Outcome, Place, Status
from farm.socs import DEFAULT_SOC, Soc
from farm.store.importing import spelling
from farm.store.importing.batch import Batch, Given, named_case_id
from farm.store.importing.sheet import Sheet
from farm.store.runs import Run
from farm.store.schema import SCHEMA, Record, to_record

log = logging.getLogger(__name__)

T = TypeVar("T")
ReadCases = Callable[[Table, Source, bool], Iterator[Case]]

UNKNOWN_SOC = "unknown"


@dataclass(frozen=True, slots=True, kw_only=True)
class NamedCase(Case):
    """A case that is known by its operator and name alone."""

    format: ClassVar[str] = "imported"

    def definition(self) -> dict[str, Any]:
        return {}


def named_cases(sheet: Sheet, op_column: str, name_column: str) -> list[Case]:
    source = _source(sheet)
    ops, names = (sheet.read(column, spelling.required) for column in (op_column, name_column))
    return [
        NamedCase(source=source, line=line, case_id=named_case_id(op, name), name=name, op=op)
        for line, op, name in zip(sheet.lines, ops, names, strict=True)
    ]


def full_cases(sheet: Sheet, read_cases: ReadCases) -> list[Case]:
    """Returns the cases with the ids that a sweep gives them, unless their tensor files are
    gone.
    """
    cases = list(read_cases(sheet.table(), _source(sheet), True))
    if not any(isinstance(case, InvalidCase) for case in cases):
        return cases
    for row, bare in enumerate(read_cases(sheet.table(), _source(sheet), False)):
        if isinstance(whole := cases[row], InvalidCase) and not isinstance(bare, InvalidCase):
            log.warning("%s: %s; the row is known by its name", whole.where, whole.problem)
            cases[row] = replace(bare, case_id=named_case_id(bare.op, bare.name))
    return cases


def batches(
    sheet: Sheet,
    given: Given,
    provider: str,
    cases: Sequence[Case],
    outcomes: Sequence[Outcome],
    extras: Sequence[Record],
) -> Iterator[Batch]:
    """`extras` has the columns that an outcome has no place for."""
    started_at = _given(
        "--started-at", given.started_at, lambda t: spelling.moment(t, given.date_order)
    )
    # The run is filled in when the rows are stored.
    run = Run(run_id="", started_at=datetime.now(timezone.utc), provider=given.provider or provider)
    by_soc = defaultdict(list)
    rows = zip(cases, _places(sheet, given, cases), outcomes, extras, strict=True)
    for row, (case, place, outcome, extra) in enumerate(rows):
        if isinstance(case, InvalidCase):
            if outcome.status in TESTED:
                raise sheet.refusal(row, case.problem)
            outcome = Outcome(Status.INVALID, f"{case.where}: {case.problem}")  # Its runner agreed.
        record = to_record(run, case, place, outcome) | extra | {"finished_at": None}
        by_soc[place.soc].append(record)
    for soc, records in by_soc.items():
        yield Batch(
            sheet.path, soc, started_at, given.commit, pa.Table.from_pylist(records, SCHEMA)
        )


def _places(sheet: Sheet, given: Given, cases: Sequence[Case]) -> list[Place]:
    """Takes the SoC from the row, or from the user, or else it is the only SoC that every row
    applies to.
    """
    named = sheet.read("soc", lambda text: spelling.hardware(text) if _names_soc(text) else None)
    possible = [soc.value for soc in Soc if all(case.applies_to(soc) for case in cases)]
    others = set(filter(None, named)) or set(map(spelling.Hardware, possible))
    usual = _given("--soc", given.soc, spelling.hardware) or (len(others) == 1 and others.pop())
    if not usual and not all(named):
        log.warning("%s does not say what it ran on; give --soc, or it is `unknown`", sheet.path)
    places = []
    for soc, chip in (own or usual or spelling.Hardware(UNKNOWN_SOC) for own in named):
        target = soc if soc in list(Soc) else DEFAULT_SOC.value
        places.append(Place(soc, target, soc if soc in ("cpu", "cuda") else "npu", chip))
    return places


def _names_soc(text: str) -> bool:
    """TTK fills all the result columns of a case that crashed with a marker."""
    return text.lower() == "cpu" or any(map(str.isdigit, text))


def _given(option: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise FarmError(f"{option}: {text!r} {error}") from error


def _source(sheet: Sheet) -> Source:
    return Source(str(sheet.path.absolute()), sheet.path.name)
