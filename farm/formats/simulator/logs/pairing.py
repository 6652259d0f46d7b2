"""Matching each issue with its completion.

Lines are dealt into temporary files by id and PC, and each file is paired alone. So memory stays
flat and time linear, however the logs are ordered and however many lines have no partner.
"""

import struct
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from farm.errors import FarmError
from farm.formats.simulator.logs.instructions import Instruction, Unit

LOG_BYTES_PER_FILE = 8 << 20

_RECORD = struct.Struct("<qQq?H")
"""Id, PC, cycle, whether it is a completion, and the number of its LineForm."""
_NO_ID = -1
_MOST_FORMS = 1 << 14
_RECORDS_IN_MEMORY = 1 << 18

_REPEAT_CYCLES = 8
"""An instruction that is logged more than once is logged again within this many cycles."""


class LineForm(NamedTuple):
    mnemonic: str
    pipe: str
    dtype: str | None


class Span(NamedTuple):
    """One execution of an instruction. A line with no partner lacks one of the two cycles."""

    form: LineForm
    id: int | None
    pc: int
    issue: int | None
    completion: int | None


def spans(unit: Unit, wanted: Callable[[Instruction], bool] | None = None) -> Iterator[Span]:
    """Yields the spans in no particular order."""
    size = sum(log.path.stat().st_size for log in unit.logs)
    with tempfile.TemporaryDirectory(prefix="farm-pairing-") as folder:
        files = [Path(folder, str(n)) for n in range(size // LOG_BYTES_PER_FILE + 1)]
        logs = [filter(wanted, log or ()) for log in (unit.issues, unit.completions)]
        forms = _deal(logs, files, unit.name)
        for file in files:
            for (id_, pc), (form, issues, completions) in _gather(file).items():
                numbered = None if id_ == _NO_ID else id_
                for issue, completion in pair(issues, completions):
                    yield Span(forms[form], numbered, pc, issue, completion)


def pair(
    issues: Sequence[int], completions: Sequence[int]
) -> Iterator[tuple[int | None, int | None]]:
    """Takes the cycles at one id and PC, in file order. The k-th issue has the k-th completion."""
    if len(issues) > len(completions) > 0 and _bursts(issues) == len(completions):
        issues = _one_of_each_burst(issues)
    elif len(completions) > len(issues) > 0 and _bursts(completions) == len(issues):
        completions = _one_of_each_burst(completions)
    spare = len(completions) - len(issues)
    remaining = iter(completions)
    for issue in issues:
        completion = next(remaining, None)
        while spare > 0 and completion is not None and completion < issue:
            yield None, completion  # Its issue lies before the start of the log.
            completion, spare = next(remaining, None), spare - 1
        if completion is not None and completion < issue:
            yield None, completion
            completion = None
        yield issue, completion
    for completion in remaining:
        yield None, completion


def _bursts(cycles: Sequence[int]) -> int:
    return 1 + sum(later - earlier > _REPEAT_CYCLES for earlier, later in pairwise(cycles))


def _one_of_each_burst(cycles: Sequence[int]) -> Sequence[int]:
    firsts = array("q", cycles[:1])
    firsts.extend(later for earlier, later in pairwise(cycles) if later - earlier > _REPEAT_CYCLES)
    return firsts


def _deal(
    logs: Sequence[Iterable[Instruction]], files: Sequence[Path], unit: str
) -> list[LineForm]:
    forms: dict[tuple[str, str, str | None], int] = {}
    buffers = [bytearray() for _ in files]
    for is_completion, log in enumerate(logs):
        for count, line in enumerate(log, 1):
            form = forms.setdefault((line.mnemonic, line.pipe, line.dtype), len(forms))
            if form >= _MOST_FORMS:
                raise FarmError(f"{unit}: more than {_MOST_FORMS} forms of instruction")
            id_ = _NO_ID if line.id is None else line.id
            record = _RECORD.pack(id_, line.pc, line.cycle, is_completion, form)
            buffers[hash((id_, line.pc)) % len(files)] += record
            if count % _RECORDS_IN_MEMORY == 0:
                _flush(buffers, files)
        _flush(buffers, files)
    return [LineForm(*form) for form in forms]


def _flush(buffers: Sequence[bytearray], files: Sequence[Path]) -> None:
    for buffer, path in zip(buffers, files, strict=True):
        with path.open("ab") as file:
            file.write(buffer)
        buffer.clear()


def _gather(path: Path) -> "dict[tuple[int, int], tuple[int, array[int], array[int]]]":
    groups = {}
    with path.open("rb") as file:
        for block in iter(partial(file.read, _RECORD.size * _RECORDS_IN_MEMORY), b""):
            for id_, pc, cycle, is_completion, form in _RECORD.iter_unpack(block):
                if (id_, pc) not in groups:
                    groups[id_, pc] = (form, array("q"), array("q"))
                groups[id_, pc][2 if is_completion else 1].append(cycle)
    return groups
