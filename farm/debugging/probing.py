"""Four changes to a failing case, each of which cures a different kind of fault."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from farm.cases.model import Case
from farm.debugging.replay import Replay
from farm.debugging.rows import row_of
from farm.formats.variants import Variants
from farm.outcome import ON_NEW_VALUES, ON_OTHER_INPUTS, Outcome, Status

# What it means when a probe passes.
_CURES = {
    "float32": "the fault needs a half type: an accumulator, an overflow or a cast",
    "aligned": "the fault is in the handling of partial tiles",
    "ones": "the fault depends on the values or their places: an index, a layout or a range",
    "again": "the fault comes and goes: a race, or memory that is read before it is written",
}

_LEAST_TILES = ((128, 256), (16, 256), (1, 256), (16, 32), (1, 32))
"""The least numbers of rows and columns. They are tried in turn."""
_MOST_GROWTH, _ALWAYS_AFFORDABLE = 8, 1 << 22


@dataclass(frozen=True)
class Probe:
    name: str
    cured: bool | None
    """This is None where the probe does not apply to the case."""
    note: str
    case: Case | None = None
    outcome: Outcome | None = None


def probe(replay: Replay, failure: Outcome) -> Iterator[Probe]:
    row = row_of(replay.case, replay.soc)
    for name, case, absent in (
        ("float32", row.in_float32(), "no input has a half type"),
        ("aligned", _aligned(row), "the shapes are aligned already, or no aligned one is legal"),
        ("ones", row.of_ones(), "no input can be changed to ones"),
    ):
        if case:
            yield _judged(name, replay.variant(case), failure)
        else:
            yield Probe(name, None, absent)
    yield _judged("again", replay, failure)


def _judged(name: str, replay: Replay, failure: Outcome) -> Probe:
    case, outcome = replay.case, replay.run()
    is_sound = outcome.status is Status.PASSED and not replay.shows_fault(outcome)
    passed_on_its_own = (outcome.reason or "").startswith((ON_OTHER_INPUTS, ON_NEW_VALUES))
    if is_sound or (name == "ones" and passed_on_its_own):
        return Probe(name, True, _CURES[name], case, outcome)
    refused = outcome.actual_error not in (None, "NO_ERROR", failure.actual_error)
    if refused or not replay.shows_fault(outcome):
        return Probe(name, None, f"cannot run: {outcome.reason}", case)
    note = ""
    if name == "again" and outcome.accuracy and failure.accuracy and failure.accuracy.output_hash:
        same = outcome.accuracy.output_hash == failure.accuracy.output_hash
        note = "the same wrong bits" if same else f"other wrong bits, so {_CURES[name]}"
    return Probe(name, False, note, case, outcome)


def _aligned(row: Variants[Any]) -> Case | None:
    """Grows the last two axes to powers of two. Any tile up to their size then divides them."""
    elements = sum(map(math.prod, row.shapes))
    for rows, columns in _LEAST_TILES:
        least = {shape[-2]: rows for shape in row.shapes if len(shape) > 1 and rows > 1}
        least |= {shape[-1]: columns for shape in row.shapes if shape}
        grown = {n: max(tile, 1 << (n - 1).bit_length()) for n, tile in least.items() if n > 1}
        if all(n % tile == 0 and n & (n - 1) == 0 for n, tile in least.items() if n > 1):
            return None
        shapes = [tuple(grown.get(length, length) for length in shape) for shape in row.shapes]
        affordable = sum(map(math.prod, shapes)) <= max(_MOST_GROWTH * elements, _ALWAYS_AFFORDABLE)
        if affordable and (case := row.reshaped(shapes)):
            return case
    return None
