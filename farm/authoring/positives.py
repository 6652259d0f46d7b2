"""Choosing the legal calls of a func file and a perf file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from farm.authoring.calls import MOST_ELEMENTS, OperatorCall
from farm.authoring.limits import Limit
from farm.authoring.samples import completed, samples
from farm.cases.specs import DType
from farm.operators.base import Operator
from farm.operators.signature import BF16, F16
from farm.socs import Soc

MOST_POSITIVES = 15

_FUNC_SIZES = (
    (512, 7168, F16),
    (256, 12288, BF16),
    (1, 1, F16),
    (7, 65, F16),
    (16, 130, BF16),
    (1, 4096, BF16),
    (1024, 512, F16),
    (2048, 256, BF16),
)
_PERF_SIZES = (
    (1, 4096, F16),
    (16, 4096, BF16),
    (128, 4096, F16),
    (256, 12288, BF16),
    (512, 7168, F16),
    (1024, 7168, BF16),
    (2048, 4096, F16),
)
_MODEST = (16, 256)
_FEWEST = 5


def func_positives(
    kind: type[Operator], limits: Sequence[Limit], socs: Sequence[Soc]
) -> list[OperatorCall]:
    """Chooses the usual sizes across the modes, then each limit, then the modes and dtypes that
    are left.
    """
    chooser = _Chooser(kind, socs)
    for rows, width, dtype in _FUNC_SIZES:
        chooser.choose(rows, width, dtype, vary=True)
    for limit in limits:
        chooser.take(limit.at)
    chooser.cover()
    chooser.top_up()
    return chooser.chosen[:MOST_POSITIVES]


def perf_positives(kind: type[Operator], socs: Sequence[Soc]) -> list[OperatorCall]:
    """Chooses calls of the most used mode, from small to large."""
    chooser = _Chooser(kind, socs)
    for rows, width, dtype in _PERF_SIZES:
        chooser.choose(rows, width, dtype, vary=False)
    chooser.top_up()
    return sorted(chooser.chosen, key=lambda call: call.elements)


def _dtype(call: OperatorCall) -> DType:
    return [*call.specs, *(call.outputs or ())][0].dtype


class _Chooser:
    def __init__(self, kind: type[Operator], socs: Sequence[Soc]) -> None:
        self.chosen: list[OperatorCall] = []
        self._kind = kind
        self._socs = socs
        self._uses: Counter[str] = Counter()
        """How often each mode and each dtype has been used."""

    def choose(self, rows: int, width: int, dtype: DType, *, vary: bool) -> None:
        """Prefers a mode that keeps the width as it is, and that every SoC accepts."""

        def drawbacks(call: OperatorCall) -> tuple[int, ...]:
            rounded = all(width not in spec.shape for spec in call.specs)
            refusals = sum(completed(call, [soc]) is None for soc in self._socs)
            if vary:
                return _dtype(call) is not dtype, rounded, self._uses[call.name], refusals
            return refusals, _dtype(call) is not dtype

        if best := min(self._candidates(rows, width), key=drawbacks, default=None):
            self.take(best)

    def cover(self) -> None:
        candidates = list(self._candidates(*_MODEST))
        for call in candidates:
            if not self._uses[call.name]:
                self.take(call)
        for call in candidates:
            if not self._uses[_dtype(call)]:
                self.take(call)

    def top_up(self) -> None:
        """Adds calls for an operator whose rules leave few of the usual sizes distinct."""
        for rows in (2, 4, 8, 32, 64):
            for call in islice(self._candidates(rows, 32 * rows), len(self.chosen) < _FEWEST):
                self.take(call)

    def take(self, call: OperatorCall) -> None:
        if usable := self._usable(call):
            self._uses.update([call.name, _dtype(usable)])
            shape = "x".join(map(str, [*usable.specs, *(usable.outputs or ())][0].shape))
            name = f"{call.name}_{shape}_{_dtype(usable).atb_name.title()}"
            self.chosen.append(replace(usable, name=name))

    def _candidates(self, rows: int, width: int) -> Iterator[OperatorCall]:
        return filter(None, map(self._usable, samples(self._kind, rows, width, self._socs)))

    def _usable(self, call: OperatorCall) -> OperatorCall | None:
        whole = completed(call, self._socs)
        usable = whole and whole.elements <= MOST_ELEMENTS and whole not in self.chosen
        return whole if usable else None
