"""The goldens of a case, on its own inputs and on others, and what they can tell of a kernel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from farm.execution.variation import OWN, InputChange, Variation
from farm.execution.workload import Criteria, Goldens, Workload
from farm.outcome import Outcome, Status
from farm.precision.judging import judge
from farm.precision.pairs import is_dense
from farm.precision.scale import Blindness, Scale
from farm.tensors.dtypes import cast, same_bits

_FRESH = Variation(1)
_TELLING = (Variation(2, InputChange.ORDINARY), Variation(3, InputChange.FLOATS))
_LAST_RESORTS = (Variation(4, InputChange.COARSE), Variation(5, InputChange.COARSE))
_NUDGES = 3
_DROWNED = 2.0**-10
_SAMPLE = 256
_WIDE_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Round(NamedTuple):
    """One set of inputs, and the goldens for them."""

    variation: Variation
    goldens: Goldens


class Evidence:
    def __init__(self, workload: Workload, goldens: Goldens) -> None:
        self.own = Round(OWN, goldens)
        self._workload = workload
        self._variation = OWN
        self._scales: dict[Variation, list[Scale]] = {}
        self._criteria: Criteria | None = None
        self._noise: dict[Variation, list[float]] = {}
        self._is_noisy = False
        """Only the allowance for cancellation has let an output pass."""

    @contextmanager
    def using(self, variation: Variation) -> Iterator[bool]:
        """The workload has these inputs in the block. It yields False if they are not legal."""
        before = self._variation
        if variation == before:
            yield True
            return
        self._variation = variation
        try:
            yield self._vary(variation)
        finally:
            self._variation = before
            self._workload.vary(before)

    def _vary(self, variation: Variation) -> bool:
        try:
            return self._workload.vary(variation)
        except Exception:  # A generator or a check has refused them, in whatever way.
            return False

    def goldens_of(self, given: Round) -> Goldens:
        return given.goldens

    def reused_or(
        self, judge: Callable[[], Outcome], given: Round, outputs: Sequence[Tensor]
    ) -> Outcome:
        """Returns the verdict on the outputs of the kernel under test. See `reuse`."""
        return judge()

    @property
    def is_reused(self) -> bool:
        return False

    def reusable_verdict(self) -> str | None:
        return None

    def verdict(
        self,
        given: Round,
        outputs: Sequence[Tensor],
        criteria: Criteria,
        third_party: Sequence[Tensor] | None,
    ) -> Outcome:
        """Applies the standard, and then the check against each output's scale."""
        goldens, rules, dtypes = criteria
        outcome = judge(outputs, goldens, rules, dtypes=dtypes, third_party=third_party)
        if outcome.status is not Status.PASSED and (
            given.variation == OWN or len(outputs) != len(goldens)
        ):
            return outcome
        self._criteria = criteria
        scales = self._scales[given.variation] = _scales(criteria, third_party is not None)
        if is_only_near := outcome.status is not Status.PASSED:
            # The row's author chose neither these inputs nor the tolerance for them.
            if not all(map(Scale.is_near, scales, outputs, self._noise_of(given))):
                return outcome
            outcome = replace(outcome, status=Status.PASSED, reason=None)
        spared = bool(outcome.accuracy and outcome.accuracy.bad_elements)
        for index, (scale, output) in enumerate(zip(scales, outputs, strict=True)):
            if scale.excess(output, spared=spared):
                noise = self._noise_of(given)[index]
                if excess := scale.excess(
                    output, spared=spared, noise=noise, is_only_near=is_only_near
                ):
                    return excess.failing(outcome, index, outputs)
                self._is_noisy = True
        return outcome

    def telling_round(self, outputs: Sequence[Tensor]) -> Round | None:
        """Finds better inputs if the row's own would let a plainly wrong kernel pass.

        `outputs` have passed on the row's own inputs.
        """
        workload = self._workload
        least = own = _blindness(self._scales[OWN], outputs, workload.inputs)
        if self._is_noisy or workload.needs_other_inputs:
            least += Blindness.ZEROS
        best = None
        for variation in _TELLING + _LAST_RESORTS + workload.last_resorts:
            if not least or (variation not in _TELLING and least < Blindness.CONSTANT):
                break
            with self._round(variation) as found:
                if found and (blindness := self._blindness_of(found)) < least:
                    best, least = found, blindness
        if best is None and own >= Blindness.ZEROS * len(outputs):
            workload.notes.append("zeros would pass, and no legal inputs were found that fail them")
        return best

    def other_round(self) -> Round | None:
        """Finds inputs whose answer is not the answer to the row's own."""

        own = self.goldens_of(self.own).tensors

        def differs(found: Round) -> bool:
            return not all(map(same_bits, found.goldens.tensors, own))

        return self._first((_FRESH, *_TELLING, *_LAST_RESORTS), differs)

    def common_round(self) -> Round | None:
        """Finds other inputs without a look at this rank's goldens, so all ranks choose alike."""
        return self._first((*_TELLING, _FRESH), lambda _: True)

    def _first(self, tried: Sequence[Variation], serves: Callable[[Round], bool]) -> Round | None:
        for variation in tried:
            with self._round(variation) as found:
                if found and serves(found):
                    return found
        return None

    @contextmanager
    def _round(self, variation: Variation) -> Iterator[Round | None]:
        """A reference that refuses the inputs, in whatever way, shows that they are not legal."""
        count = len(self.goldens_of(self.own).tensors)
        with self.using(variation) as legal:
            try:
                goldens = self._workload.goldens() if legal else None
            except Exception:
                goldens = None
            is_whole = goldens and len(goldens.tensors) == count
            yield Round(variation, goldens) if goldens and is_whole else None

    def _blindness_of(self, found: Round) -> int:
        goldens = found.goldens.tensors
        assert self._criteria
        criteria = self._criteria._replace(goldens=goldens)
        rounded = list(map(cast, goldens, criteria.dtypes))
        return _blindness(_scales(criteria, False), rounded, self._workload.inputs)

    def _noise_of(self, given: Round) -> list[float]:
        """Measures how far rounding the inputs moves each golden. A sound kernel errs as much."""
        if given.variation not in self._noise:
            scales = self._scales[given.variation]
            noise = [0.0] * len(scales)
            for nudge in range(1, _NUDGES + 1):
                with self._round(given.variation._replace(nudge=nudge)) as found:
                    if found:
                        moved = map(Scale.distance, scales, found.goldens.tensors)
                        noise = [max(a, 2 * b) for a, b in zip(noise, moved, strict=True)]
            self._noise[given.variation] = noise
        return self._noise[given.variation]


def _scales(criteria: Criteria, third_party: bool) -> list[Scale]:
    return [Scale(*each, third_party) for each in zip(*criteria, strict=True)]


def _blindness(scales: Sequence[Scale], answer: Sequence[Tensor], inputs: Sequence[Tensor]) -> int:
    """Adds up what the inputs fail to test. With 0, they are good enough."""
    copies = [any(_is_copy(output, each) for each in inputs) for output in answer]
    total: int = sum([scale.blindness for scale in scales])
    if all(copies):  # A kernel that does nothing would pass.
        total += Blindness.CONSTANT
    return total + sum(map(_is_blank_integer, inputs)) + _has_drowned_operand(inputs)


def _is_copy(output: Tensor, given: Tensor) -> bool:
    if output.shape != given.shape or output.dtype != given.dtype:
        return False
    return same_bits(output, given) if output.itemsize == 1 else torch.equal(output, given)


def _is_blank_integer(tensor: Tensor) -> bool:
    """ATB truncates the range `0,1` to zeros, so such a mask or condition selects nothing."""
    is_whole = tensor.dtype in (torch.bool, torch.int8, torch.uint8, torch.int32, torch.int64)
    return is_whole and tensor.numel() > 1 and not tensor.any()


def _has_drowned_operand(inputs: Sequence[Tensor]) -> bool:
    """A residual of 1e-5 beside values of 5 changes no sum, so a kernel may ignore it."""
    floats = [each for each in inputs if each.dtype in _WIDE_FLOATS and each.numel() > 1]
    for left, right in combinations(floats, 2):
        if left.shape == right.shape and is_dense(left) and is_dense(right):
            less, more = sorted(float(x.flatten()[:_SAMPLE].abs().max()) for x in (left, right))
            if 0 < less < _DROWNED * more:
                return True
    return False
