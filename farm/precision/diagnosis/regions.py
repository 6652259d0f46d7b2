"""Signatures in where the wrong elements lie."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from farm.precision.diagnosis.error_profile import ErrorProfile

_DENSE = 0.6
_PROBES = 1024

Shape = tuple[int, ...]


def tail(profile: ErrorProfile) -> str | None:
    """Every wrong element is in a box at the output's end, and they fill it."""
    if profile.elements < 4:
        return None
    for shape, names in _views(profile):
        starts = [int(index.min()) for index in np.unravel_index(profile.positions, shape)]
        if _is_edge(shape, starts) and _filled(profile, shape, starts):
            cuts = zip(shape, starts, names, strict=True)
            where = [f"the last {n - s:,} of {n:,} {name}" for n, s, name in cuts if 4 * s > n]
            return f"Wrong elements fill {' and '.join(where)}, and lie nowhere else."
    return _both_edges(profile)


def thin_tail(profile: ErrorProfile) -> str | None:
    """The wrong elements do not fill the end, but chance would not have put them all there."""
    for shape, names in _views(profile):
        indexes = np.unravel_index(profile.positions, shape)
        for length, index, name in zip(shape, indexes, names, strict=True):
            share = (length - int(index.min())) / length
            reaches = length - 1 - index.max() <= share * length / 4
            if share <= 0.25 and reaches and share ** (index.size - 1) < 1e-5:
                where = f"the last {share * length:,.0f} of {length:,} {name}"
                return f"Every wrong element is in {where}."
    return None


def blocks(profile: ErrorProfile) -> str | None:
    """A wrong element's neighbour is wrong far more often than chance, and the rest is clean."""
    sample = profile.sample
    if profile.wrong < 6 or sample.wrong_share > 0.98 or _periodic(profile):
        return None
    right = sample.relative[sample.telling & ~sample.wrong]
    faults = np.where(profile.faults.stray, np.inf, profile.faults.relative)
    if right.size and np.median(faults) < 8 * right.mean():
        return None
    chance = sample.wrong_share
    positions = profile.positions[profile.choose(profile.positions.size, 2 * _PROBES)]
    indexes = np.unravel_index(positions, profile.shape)
    for axis in reversed(range(len(profile.shape))):
        inner = positions[indexes[axis] < profile.shape[axis] - 1]
        if not inner.size:
            continue
        neighbours = profile.at(inner + math.prod(profile.shape[axis + 1 :]))
        lift = (neighbours.wrong_share - chance) / (1 - chance)
        luck = math.sqrt(chance / (1 - chance) / max(neighbours.telling.sum(), 1))
        if lift >= max(0.55, 3.5 * luck) and neighbours.wrong.sum() >= 4:
            return (
                f"{profile.wrong:,} of {profile.elements:,} elements are wrong, in runs along axis "
                f"{profile.axes[axis]} within {_bounds(profile)}; the rest is right."
            )
    return None


def one_run(profile: ErrorProfile) -> str | None:
    """Finds a block that is too short for statistics: the wrong elements lie in a row, and there
    are no others.
    """
    first, last = int(profile.positions[0]), int(profile.positions[-1])
    length = last - first + 1
    if profile.wrong < 4 or profile.mild or length > min(0.6 * profile.elements, _PROBES):
        return None
    if profile.at(np.arange(first, last + 1)).wrong_share < 0.95 or 3 * profile.wrong < length:
        return None
    return f"Elements {first:,} to {last:,} of {profile.elements:,} are wrong; the rest is right."


def _views(profile: ErrorProfile) -> Iterator[tuple[Shape, list[str]]]:
    """Yields the output's own axes, and then the view of kernels that merge the last axes."""
    shape, names = profile.shape, [f"along axis {axis}" for axis in profile.axes]
    for cut in reversed(range(len(shape))):
        merged = "elements" if cut == 0 else f"of axes {profile.axes[cut]} onward"
        last = names[cut:] if 0 < cut == len(shape) - 1 else [merged]
        yield (*shape[:cut], math.prod(shape[cut:])), [*names[:cut], *last]


def _is_edge(shape: Shape, starts: Sequence[int]) -> bool:
    """A remainder is less than what precedes it. A whole tile in the corner is no remainder."""
    cuts = [(start, n - start) for n, start in zip(shape, starts, strict=True) if 4 * start > n]
    if len(cuts) >= 2 and all(rest >= 8 and start % rest == 0 for start, rest in cuts[-2:]):
        return False
    half_a_short_row = 2 * starts[-1] == shape[-1] <= 32
    return half_a_short_row or any(rest < start for start, rest in cuts)


def _filled(profile: ErrorProfile, shape: Shape, starts: Sequence[int]) -> bool:
    """The box from `starts` to the end is mostly wrong, right up to each of its far faces."""
    boxes = [list(starts)]
    for axis, (length, start) in enumerate(zip(shape, starts, strict=True)):
        if length - start > 1:
            boxes.append([*starts[:axis], length - 1 - (length - start) // 16, *starts[axis + 1 :]])
    for box in boxes:
        sides = [length - start for length, start in zip(shape, box, strict=True)]
        inside = np.unravel_index(profile.choose(math.prod(sides), _PROBES), sides)
        index = [start + place for start, place in zip(box, inside, strict=True)]
        probed = profile.at(np.asarray(np.ravel_multi_index(index, shape)))
        dense = _DENSE if box is boxes[0] else _DENSE / 2
        if probed.telling.any() and probed.wrong_share < dense:
            return False
    return True


def _both_edges(profile: ErrorProfile) -> str | None:
    """The last rows and the last columns are both wrong."""
    for shape in {profile.shape, profile.matrix} if len(profile.shape) > 1 else ():
        *_, rows, columns = np.unravel_index(profile.positions, shape)
        height, width = shape[-2:]
        upper = columns[2 * rows <= height - 1]
        left = rows[2 * columns <= width - 1]
        if not (upper.size and left.size):
            continue
        row, column = int(left.min()), int(upper.min())
        confined = np.all((rows >= row) | (columns >= column))
        strips = [[0] * (len(shape) - 2) + corner for corner in ([row, 0], [0, column])]
        if confined and all(_is_edge(shape, s) and _filled(profile, shape, s) for s in strips):
            return (
                f"Wrong elements fill the last {height - row:,} of {height:,} rows and the last "
                f"{width - column:,} of {width:,} columns, and lie nowhere else."
            )
    return None


def _periodic(profile: ErrorProfile) -> bool:
    """Every n-th element lines up in columns when n divides a row, but is no block."""
    step = int(np.gcd.reduce(np.diff(profile.positions)))
    return 1 < step != profile.shape[-1] and profile.wrong * step > 0.4 * profile.elements


def _bounds(profile: ErrorProfile) -> str:
    indexes = np.unravel_index(profile.positions, profile.pair.shape)
    about = "" if profile.positions.size == profile.wrong else "about "
    return f"{about}[{', '.join(f'{index.min()}:{index.max() + 1}' for index in indexes)}]"
