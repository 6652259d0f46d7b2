"""Finds an operator's limits, by growing its examples until the rules refuse them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

from farm.authoring.calls import OperatorCall, RuleCheck
from farm.authoring.samples import samples
from farm.errors import Unsupported
from farm.operators.base import Operator
from farm.socs import Soc

_FAR = 1 << 20
_STEP = 32
"""Sizes are searched in these steps first, because most sizes between them are refused anyway."""

_Grown = Callable[[int], OperatorCall | None]


@dataclass(frozen=True)
class Limit:
    at: OperatorCall
    past: OperatorCall | None
    """The first call beyond the limit. It is None where the example itself stops growing."""


def find_limits(kind: type[Operator], socs: Sequence[Soc]) -> list[Limit]:
    """Returns one limit for each check and size, however many modes and dtypes share it."""

    @cache
    def sized(axis: int, size: int) -> dict[object, OperatorCall]:
        calls = samples(kind, *((size, _STEP), (2, size))[axis], socs)
        return {(c.name, *((s.dtype, s.format) for s in c.specs)): c for c in calls}

    def grown(axis: int, key: object, size: int) -> OperatorCall | None:
        return sized(axis, size).get(key)

    found: dict[object, Limit] = {}
    for axis, soc in product((1, 0), socs):
        for key in sized(axis, _STEP):
            for identity, limit in _limit(partial(grown, axis, key), soc):
                found.setdefault((axis, identity), limit)
    return sorted(found.values(), key=lambda limit: limit.past is None)


def _limit(grown: _Grown, soc: Soc) -> Iterator[tuple[object, Limit]]:
    def broken(size: int) -> RuleCheck | None:
        call = grown(size)
        if call is None:
            raise Unsupported
        return call.verdict(soc).broken

    try:
        if broken(_STEP):
            return
        check = broken(_FAR)
        if check is None:
            far = grown(_FAR)
            if far and far == grown(_FAR // 2) and far != grown(1):
                yield None, Limit(far, None)
            return
        refused = _STEP * bisect_left(
            range(_FAR // _STEP), True, lo=1, key=lambda steps: bool(broken(steps * _STEP))
        )
        last = next(size for size in range(refused, 0, -1) if not broken(size))
        first = next(size for size in (*range(last, refused), refused) if broken(size) == check)
    except (Unsupported, StopIteration):
        return
    if at := grown(last):
        yield (check, last), Limit(at, grown(first))
