"""The median and range of a stream of cycle counts, in little memory."""

from bisect import bisect_right
from collections import Counter
from itertools import accumulate

_EXACT_VALUES = 1 << 14
"""Past this many different values, new ones count to three significant digits."""


class Histogram:
    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, value: int) -> None:
        if len(self._counts) >= _EXACT_VALUES and value not in self._counts:
            value = round(value, 3 - len(str(abs(value))))
        self._counts[value] += 1

    def merge(self, other: "Histogram") -> None:
        self._counts.update(other._counts)

    @property
    def count(self) -> int:
        return self._counts.total()

    @property
    def least(self) -> int:
        return min(self._counts)

    @property
    def most(self) -> int:
        return max(self._counts)

    @property
    def median(self) -> float:
        values = sorted(self._counts)
        ends = list(accumulate(self._counts[value] for value in values))
        middle = ((ends[-1] - 1) // 2, ends[-1] // 2)
        twice = sum(values[bisect_right(ends, rank)] for rank in middle)
        return twice / 2 if twice % 2 else twice // 2
