"""ATB's `<Op>_BaseLine.csv` files, which record the host total of perf rows by name."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from farm.cases.model import Case, Kind
from farm.errors import FarmError
from farm.files.table import WORKBOOK_SUFFIXES, read_tables
from farm.outcome import Outcome, Status

_NAME, TIME_COLUMN = "casename", "baseline(us)"
_MARK = "_baseline"


def beside(case_files: Iterable[Path]) -> list[Path]:
    """The baseline files in the folders of these case files."""
    return [
        path
        for folder in sorted({Path(os.path.abspath(file)).parent for file in case_files})
        for path in sorted(folder.glob("[!.~]*"))
        if path.stem.lower().endswith(_MARK) and path.suffix.lower() in (".csv", *WORKBOOK_SUFFIXES)
    ]


@dataclass(frozen=True)
class _Recording:
    path: Path
    times: dict[str, set[float]]
    """By case name. A name with several is ambiguous."""

    def is_for(self, op: str) -> bool:
        """A file whose name starts with no operator's may be for any."""
        named = self.path.stem.partition("_")[0].lower()
        return named == op.lower() or not named.endswith("operation")


class Baselines:
    """A file speaks for the rows in its own folder; where that has none, for those without one."""

    def __init__(self, paths: Iterable[Path], cases: Iterable[Case]) -> None:
        """Raises FarmError for a file that cannot be read."""
        self._by_folder: defaultdict[Path | None, list[_Recording]] = defaultdict(list)
        self._namesakes: defaultdict[tuple[Path, str, str], set[str]] = defaultdict(set)
        files = dict.fromkeys(Path(os.path.abspath(path)) for path in paths)
        folders = set()
        for case in cases if files else ():
            if case.kind is Kind.PERF:
                self._namesakes[_key(case)].add(case.case_id)
                folders.add(_folder(case))
        for path in files:
            self._by_folder[path.parent if path.parent in folders else None].append(_read(path))

    def apply(self, case: Case, outcome: Outcome, limit: float) -> Outcome:
        """Gives the speedup against the recorded time, and fails a row `limit` times as slow.

        Only ATB's library measures the host total, so any other outcome comes back as it is.
        """
        timing = outcome.timing
        near = self._by_folder.get(_folder(case)) or self._by_folder.get(None, [])
        recordings = [recording for recording in near if recording.is_for(case.op)]
        if timing and timing.kernel_us and recordings and "host_times_us" in outcome.details:
            name = recordings[0].path.name
            return _noted(outcome, f"{name} is not used, since the profiler slows the host down")
        if not (timing and timing.host_total_us and recordings):
            return outcome
        name = _key(case)[2]
        found = {time: each.path for each in recordings for time in each.times.get(name, ())}
        if not found:
            return _noted(outcome, f"{recordings[0].path.name} has no time for {case.name}")
        (recorded, path), *others = found.items()
        if others or len(self._namesakes[_key(case)]) > 1:
            return _noted(outcome, f"the name {case.name} is ambiguous, so {path.name} is not used")

        if timing.baseline is None:
            speedup = recorded / timing.host_total_us
            timing = replace(
                timing, baseline=path.name, baseline_latency_us=recorded, speedup=speedup
            )
        return _limited(replace(outcome, timing=timing), recorded, path, limit)


def _limited(outcome: Outcome, recorded: float, path: Path, limit: float) -> Outcome:
    assert outcome.timing
    total = outcome.timing.host_total_us or 0
    if total < limit * recorded or outcome.status is not Status.PASSED:
        return outcome
    reason = (
        f"{total:g} us on the host is {total / recorded:.2f} times "
        f"the {recorded:g} us of {path.name}; the limit is {limit:g}"
    )
    if outcome.timing.disturbed:
        return _noted(outcome, f"{reason}, but another process was using the device")
    return replace(outcome, status=Status.FAILED, reason=reason)


def _noted(outcome: Outcome, note: str) -> Outcome:
    notes = [*outcome.details.get("notes", ()), note]
    return replace(outcome, details=outcome.details | {"notes": notes})


def _folder(case: Case) -> Path:
    return Path(case.source.path).parent


def _key(case: Case) -> tuple[Path, str, str]:
    return _folder(case), case.op, _unspaced(case.name)


def _unspaced(text: str) -> str:
    """ATB's runner deletes every space before it reads a file."""
    return "".join(text.split())


def _read(path: Path) -> _Recording:
    times = defaultdict(set)
    for name, time in _rows(path):
        times[name].add(time)
    return _Recording(path, dict(times))


def _rows(path: Path) -> Iterator[tuple[str, float]]:
    expected = "CaseName and BaseLine(us)"
    tables = read_tables(path, lambda keys: {_NAME, TIME_COLUMN} <= keys, expected)
    for keys, record in ((table.keys, row) for table in tables for row in table.records):
        if any(record.cells[len(keys) :]):
            raise FarmError(f"{path}:{record.line}: the row has more fields than the header")
        cells = dict(zip(keys, record.cells, strict=False))
        text = cells.get(TIME_COLUMN, "")
        if text.lower() not in ("", "-", "nan", "n/a"):
            try:
                yield _unspaced(cells.get(_NAME, "")), _time(text)
            except ValueError as error:
                cause = f"BaseLine(us): {text[:60]!r} {error}"
                raise FarmError(f"{path}:{record.line}: {cause}") from None


def _time(text: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError("may be thousands or decimals; write it as 1523 or 1.523")
    grouped = re.fullmatch(r"\d{1,3}(,\d{3})+\.\d*", text)
    with suppress(ValueError):
        if 0 < (time := float(text.replace(",", "" if grouped else "."))) < math.inf:
            return time
    raise ValueError("is not a time, such as 1523.4")
