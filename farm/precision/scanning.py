"""One pass over an output. The rule for NaN and Inf is here, so that no method can lack it."""

import math

import numpy as np

from farm.precision.comparison import (
    BLOCK,
    Block,
    Comparison,
    Criterion,
    Element,
    Elementwise,
    Tally,
)
from farm.precision.pairs import Pair

_WORST_KEPT = 8


def scan(pair: Pair, comparison: Comparison) -> tuple[Tally, list[Criterion]]:
    tally = Tally(pair.elements)
    if not pair.elements:
        return tally, []
    if isinstance(comparison, Elementwise) and pair.is_identical():
        return Tally(pair.elements, worst=[Element(0.0, 0, 0.0)]), []
    start = 0
    for block in pair.blocks(pair.elements if comparison.whole else BLOCK):
        largest = block.error.argmax()  # The first NaN, if there is one.
        if not math.isfinite(block.error[largest]):
            block = _set_aside(block, start, pair, comparison, tally)
            largest = block.error.argmax()
        if block.error[largest] > tally.largest_error:
            tally.largest_error = float(block.error[largest])
            tally.expected_at_largest = float(abs(block.expected[largest]))
        _count(comparison.excess(block), block, start, tally)
        start += block.error.size
    if again := comparison.second_pass(tally):
        return scan(pair, again)
    criteria = comparison.criteria(tally)
    if tally.strays:
        criteria.append(Criterion.none_of("NaN or Inf mismatches", tally.strays, tally.elements))
    return tally, criteria


def specials(
    block: Block, pair: Pair, *, forgive_overflow: bool = True
) -> tuple[Block, np.ndarray]:
    """Returns the block with zeros for the pairs that hold NaN or Inf, and which of those
    disagree.
    """
    kind = np.result_type(block.actual, block.expected)
    rounded = pair.rounded(block.expected) if forgive_overflow else block.expected
    # Copies, with a column for each part of a complex number.
    actual, expected, rounded = (
        values.astype(kind).view(np.finfo(kind).dtype).reshape(len(values), -1)
        for values in (block.actual, block.expected, rounded)
    )
    unusual = ~np.isfinite(actual)
    agrees = unusual & (_same(actual, expected) | _same(actual, rounded))
    unusual |= ~np.isfinite(expected)
    actual[unusual] = expected[unusual] = 0
    ours, due = actual.view(kind).ravel(), expected.view(kind).ravel()
    third_party = block.third_party
    if third_party is not None:
        third_party = np.where(unusual.any(axis=1), due, third_party)
    cleaned = Block(ours, due, np.abs(ours - due), third_party)
    return cleaned, (unusual & ~agrees).any(axis=1)


def _same(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    same: np.ndarray = (left == right) | (np.isnan(left) & np.isnan(right))
    return same


def _set_aside(block: Block, start: int, pair: Pair, comparison: Comparison, tally: Tally) -> Block:
    cleaned, stray = specials(block, pair, forgive_overflow=comparison.forgives_overflow)
    tally.set_aside += int(np.sum(~(np.isfinite(block.actual) & np.isfinite(block.expected))))
    places = np.flatnonzero(stray)
    tally.strays += places.size
    _keep(tally, [Element(math.inf, start + int(p), math.inf) for p in places[:_WORST_KEPT]])
    return cleaned


def _count(excess: np.ndarray, block: Block, start: int, tally: Tally) -> None:
    place = excess.argmax()
    if math.isnan(excess[place]):  # A tolerance of zero, or one that overflowed.
        excess = np.where(np.isnan(excess), np.where(block.error == 0, 0, np.inf), excess)
        place = excess.argmax()
    peak = float(excess[place])
    tally.peak = max(tally.peak, peak)
    if peak <= 1:
        tally.peak_within = max(tally.peak_within, peak)
        if not tally.worst or peak > tally.worst[0].excess:
            tally.worst = [Element(peak, start + int(place), float(block.error[place]))]
        return
    bad = excess > 1
    tally.beyond += int(np.count_nonzero(bad))
    tally.peak_within = max(tally.peak_within, float(np.where(bad, 0, excess).max()))
    if len(tally.worst) < _WORST_KEPT or peak > tally.worst[-1].excess:
        places = np.flatnonzero(bad)
        places = places[np.argsort(-excess[places], kind="stable")[:_WORST_KEPT]]
        _keep(
            tally,
            [Element(float(excess[p]), start + int(p), float(block.error[p])) for p in places],
        )


def _keep(tally: Tally, bad: list[Element]) -> None:
    if bad:
        ranked = sorted([*tally.worst, *bad], key=lambda element: -element.excess)
        tally.worst = [element for element in ranked[:_WORST_KEPT] if element.excess > 1]
