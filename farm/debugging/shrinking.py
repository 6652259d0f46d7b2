"""The smallest legal shapes at which a case still fails as it did."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from farm.cases.model import Case
from farm.cases.specs import Shape
from farm.debugging.replay import Replay
from farm.debugging.rows import row_of
from farm.outcome import Outcome

_MOST_SECONDS = 600
_READABLE = 1000
"""Nobody reads through a tensor with more elements than this."""
_TILES = [2**power for power in range(3, 21)]

Places = frozenset[tuple[int, int]]
"""Dimensions that change together, each as its tensor and its axis."""


@dataclass(frozen=True)
class Shrunk:
    case: Case
    outcome: Outcome
    tries: int
    finished: bool
    """If this is false, time ran out, and a smaller case may exist."""


def shrink(replay: Replay, failure: Outcome) -> Shrunk:
    deadline = time.monotonic() + _MOST_SECONDS
    signature = failure.accuracy.diagnosis if failure.accuracy else None
    shrunk = _descend(replay, Shrunk(replay.case, failure, 0, True), signature, deadline)
    if signature == "tail" and max(map(math.prod, shrunk.case.shapes), default=0) > _READABLE:
        # Its tile is long. An output shorter than that is all tail, and so gets another name.
        return _descend(replay, shrunk, None, deadline)
    return shrunk


def _descend(replay: Replay, best: Shrunk, signature: str | None, deadline: float) -> Shrunk:
    """Shortens one group of dimensions at a time, until none can be shortened."""
    tried: set[str] = set()
    while True:
        row = row_of(best.case, replay.soc)
        for case in filter(None, map(row.reshaped, _smaller(row.shapes))):
            if time.monotonic() > deadline:
                return replace(best, finished=False)
            if case.case_id not in tried:
                tried.add(case.case_id)
                found, best = replay.variant(case).run(), replace(best, tries=best.tries + 1)
                if replay.shows_fault(found) and _same_way(found, best.outcome, signature):
                    best = replace(best, case=case, outcome=found)
                    break
        else:
            return best


def _same_way(found: Outcome, failure: Outcome, signature: str | None) -> bool:
    if (found.status, found.actual_error) != (failure.status, failure.actual_error):
        return False
    if found.accuracy and failure.accuracy:
        return signature in (None, found.accuracy.diagnosis)
    return _gist(found.reason) == _gist(failure.reason)


def _gist(reason: str | None) -> str:
    return re.sub(r"\d+", "", reason or "")


def _smaller(shapes: Sequence[Shape]) -> list[list[Shape]]:
    """Lists smaller shapes. The smallest come first, because they are the cheapest to try."""
    lengths = {length for shape in shapes for length in shape}
    candidates = [
        [
            tuple(shorter if (tensor, axis) in places else n for axis, n in enumerate(shape))
            for tensor, shape in enumerate(shapes)
        ]
        for length, places in _groups(shapes)
        for shorter in _shorter(length, lengths)
    ]
    alike = (each for each in candidates if not _parts_twins(shapes, each))
    return sorted(alike, key=lambda each: sum(map(math.prod, each)))


def _parts_twins(before: Sequence[Shape], after: Sequence[Shape]) -> bool:
    """Says whether tensors of one shape would start to broadcast.

    Square ones may be a product's factors.
    """
    pairs = {(old, new) for old, new in zip(before, after, strict=True) if not _is_square(old)}
    return len(pairs) > len({old for old, _ in pairs})


def _is_square(shape: Shape) -> bool:
    return len(shape) > 1 and shape[-1] == shape[-2] > 1


def _groups(shapes: Sequence[Shape]) -> list[tuple[int, Places]]:
    """Groups equal lengths, which are probably tied: all of them, those on one axis, or those of
    a product.
    """
    groups: dict[tuple[object, ...], set[tuple[int, int]]] = defaultdict(set)
    for tensor, shape in enumerate(shapes):
        for axis, length in enumerate(shape):
            back = len(shape) - axis
            for key in ("all", ("back", back), ("front", axis), ("product", (back + tensor) % 2)):
                groups[length, key].add((tensor, axis))
            groups[length, tensor, axis].add((tensor, axis))
    found = [(shapes[t][a], frozenset(places)) for places in groups.values() for t, a in places]
    return list(dict.fromkeys(found))


def _shorter(length: int, others: set[int]) -> list[int]:
    """Faults depend on remainders, so these keep the length's own by each tile."""
    remainders = (tiles * tile + length % tile for tile in _TILES for tiles in (0, 1, 2))
    nearer = (length - length // 2**power for power in range(1, 6))
    lengths = {1, 2, 3, 4, 5, *_TILES, *remainders, *nearer, *others, length - 1}
    return sorted(shorter for shorter in lengths if 0 < shorter < length)
