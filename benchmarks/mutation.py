"""Plants faults in every positive row of a corpus, and counts those that the farm fails.

    python -m benchmarks.mutation CASES... [--sample N] [--list] [--atk-executors] [--second-night]

Without CASES it takes the demo's rows and the example ATK cases. A row's goldens are computed once.
A kernel whose first answer fails the standard gets no trial, since a trial begins with that check.
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks import mutants
from benchmarks.harness import Figure, Options
from farm.cases.model import Case, InvalidCase, Kind
from farm.errors import TooLarge
from farm.execution import memory
from farm.execution.blame import KernelError
from farm.execution.context import Context
from farm.execution.opening import keep_freed_memory
from farm.execution.trial import Trial
from farm.execution.variation import OWN, Variation
from farm.execution.workload import Call, Criteria, Goldens, Workload
from farm.formats.loading import load
from farm.formats.running import open_context, run_case
from farm.outcome import Outcome, Status
from farm.precision.judging import comparison_for
from farm.precision.pairs import Pair
from farm.precision.scanning import scan
from farm.providers.base import PROVIDERS, Kernel, KernelRequest
from farm.providers.buffers import OutputLayout
from farm.providers.eager import Eager
from farm.settings import Settings
from farm.socs import Soc
from farm.tensors.dtypes import cast

_MOST_ELEMENTS = 1_000_000
_SOCS = (Soc.ASCEND_910B, Soc.ASCEND_950)
_EXAMPLES = [
    Path(__file__).parents[1] / "jobs" / name for name in ("cases/func.csv", "atk/cases.json")
]
_RIGHT, _ULP, _REORDERED = "unchanged", "moved by one ulp", "summed in another order"
_run_trial = Trial.run


class _Swapping(Eager):
    """The `torch` provider, whose operands can be exchanged."""

    is_on = False
    is_possible = False

    def kernel(self, request: KernelRequest) -> Kernel:
        right = super().kernel(request)

        def kernel(*inputs: Tensor) -> Sequence[Tensor]:
            exchanged = mutants.swapped(inputs)
            _Swapping.is_possible = exchanged is not None
            return right(*(exchanged if exchanged and _Swapping.is_on else inputs))

        return kernel


class _Row(Workload):
    """A workload that keeps its goldens, and whose calls are changed as `kind` says."""

    def __init__(self, inner: Workload) -> None:
        super().__init__(inner.case, inner.context)
        self.needs_other_inputs = inner.needs_other_inputs
        self.last_resorts = inner.last_resorts
        self.kind = _RIGHT
        self.right: dict[Variation, list[Tensor]] = {}
        """The unchanged kernel's answers."""
        self.answers: dict[Variation, list[Tensor]] = {}
        self.variation = OWN
        self._inner = inner
        self._goldens: dict[Variation, Goldens | None] = {}

    @property
    def inputs(self) -> Sequence[Tensor]:
        return self._inner.inputs

    def vary(self, variation: Variation) -> bool:
        self.variation = variation
        return self._inner.vary(variation)

    def goldens(self) -> Goldens | None:
        if self.variation not in self._goldens:
            self._goldens[self.variation] = self._inner.goldens()
        return self._goldens[self.variation]

    def outline_of_goldens(self) -> Goldens | None:
        return self._inner.outline_of_goldens()

    def output_layout(self, goldens: Goldens) -> Sequence[OutputLayout] | None:
        return self._inner.output_layout(goldens)

    def criteria(self, outputs: Sequence[Tensor], goldens: Goldens) -> Criteria:
        return self._inner.criteria(outputs, goldens)

    def call(self, provider: str) -> Call:
        return _ChangedCall(self, self._inner.call(provider))

    def answer(self, call: Call) -> list[Tensor]:
        goldens = self.goldens()
        assert goldens
        if self.case.ranks > 1:  # There are no peers here, so the golden is rounded instead.
            dtypes = self.criteria(goldens.tensors, goldens).dtypes
            results: Sequence[Tensor] = list(map(cast, goldens.tensors, dtypes))
        else:
            with mutants.ReversedSums() if self.kind == _REORDERED else nullcontext():
                results = call.execute()
        outputs = [each.detach().clone() for each in self._inner.reshaped(results, goldens)]
        if self.kind not in (_REORDERED, mutants.SWAPPED):
            self.right[self.variation] = outputs
        self.answers[self.variation] = self.changed(outputs)
        return [each.clone() for each in self.answers[self.variation]]

    def changed(self, outputs: list[Tensor]) -> list[Tensor]:
        """A fault goes into the first output that is more than an untouched input."""
        if self.kind == _ULP:
            computed = self.computed(outputs)
            return [mutants.one_ulp_off(x) if i in computed else x for i, x in enumerate(outputs)]
        filled = [index for index, output in enumerate(outputs) if output.numel()]
        if self.kind not in mutants.FAULTS or not filled:
            return outputs
        if len(outputs) == len(self.inputs):
            filled.sort(key=lambda index: _same(outputs[index], self.inputs[index]))
        fault = mutants.with_fault(outputs[filled[0]], self.kind)
        return [fault if index == filled[0] else each for index, each in enumerate(outputs)]

    def _comparisons(self, outputs: list[Tensor]) -> Iterator[tuple[Tensor, Any]]:
        goldens = self.goldens()
        assert goldens
        for golden, rule, dtype in zip(*self.criteria(outputs, goldens), strict=True):
            yield golden, comparison_for(rule, dtype, golden.shape, False)

    def computed(self, outputs: list[Tensor]) -> list[int]:
        """Returns the outputs that are floats with a tolerance."""
        comparisons = enumerate(self._comparisons(outputs))
        return [
            i for i, (_, each) in comparisons if outputs[i].is_floating_point() and not each.rounds
        ]

    def meets_standard(self, outputs: list[Tensor]) -> bool:
        return all(
            output.shape == golden.shape
            and all(c.holds for c in scan(Pair(output, golden, rounds=each.rounds), each)[1])
            for output, (golden, each) in zip(outputs, self._comparisons(outputs), strict=True)
        )

    def trial(self, kind: str) -> Outcome:
        self.kind, self.answers = kind, {}
        _Swapping.is_on = kind == mutants.SWAPPED
        try:
            return _run_trial(Trial(self))
        except KernelError as error:
            return Outcome(Status.FAILED, str(error))

    def differs(self) -> bool:
        """Whether any answer of the last trial was not the unchanged kernel's."""
        return any(
            variation in self.right and not all(map(_same, answer, self.right[variation]))
            for variation, answer in self.answers.items()
        )


class _ChangedCall(Call):
    def __init__(self, row: _Row, inner: Call) -> None:
        self._row, self._inner, self.buffers = row, inner, inner.buffers

    def stage(self) -> None:
        self._inner.stage()

    def execute(self) -> Sequence[Tensor]:
        return self._row.answer(self._inner)

    def stray_write(self) -> str | None:
        return self._inner.stray_write()

    def missed_update(self) -> str | None:
        return self._inner.missed_update()


def _same(left: Tensor, right: Tensor) -> bool:
    """Compares values, so that -0 is 0 and NaN is NaN."""
    if (left.shape, left.dtype) != (right.shape, right.dtype):
        return False
    if left.itemsize == 1 and left.dtype not in (torch.int8, torch.uint8, torch.bool):
        left, right = cast(left, torch.float32), cast(right, torch.float32)
    return torch.equal(left, right) or bool(
        ((left == right) | (left.isnan() & right.isnan())).all()
    )


class _Census:
    def __init__(self, show: Callable[[str], object], *, second_night: bool) -> None:
        self._second_night = second_night
        self.counts: Counter[tuple[str, str]] = Counter()
        self.errors = 0
        self._show = show

    def examine(self, trial: Trial) -> Outcome:
        """Takes the place of `Trial.run`, so that it serves every format."""
        row = _Row(trial._workload)
        row._goldens[OWN] = trial._own and trial._own.goldens
        if row._goldens[OWN] is None:
            return Outcome(Status.SKIPPED)
        _Swapping.is_possible = False
        row.context.earlier_verdicts = {row.case.row_id: ""} if self._second_night else {}
        outcome = self._sound(row, _RIGHT)
        if outcome.status is Status.PASSED:
            if outcome.reusable_verdict:
                row.context.earlier_verdicts = {row.case.row_id: outcome.reusable_verdict}
            self.counts[_RIGHT, "twice"] += len(row.right) > 1
            can_swap, right = _Swapping.is_possible, row.right[OWN]
            for kind in mutants.FAULTS:
                self._faulty(row, kind, right)
            if can_swap:
                self._count(row, mutants.SWAPPED, row.trial(mutants.SWAPPED))
            for kind in (_ULP, _REORDERED) if row.computed(right) else ():
                self._sound(row, kind)
        return outcome

    def _sound(self, row: _Row, kind: str) -> Outcome:
        outcome = row.trial(kind)
        passes = outcome.status is Status.PASSED
        if passes or (OWN in row.answers and row.meets_standard(row.answers[OWN])):
            self.counts[kind, "all"] += kind != _REORDERED or row.differs()
            if not passes:
                self.counts[kind, "failed"] += 1
                self._show(f"sound, {kind}: {row.case.where} {row.case.op}: {outcome.reason}")
        else:
            self.counts[kind, "standard"] += 1
            self._show(f"standard, {kind}: {row.case.where} {row.case.op}: {outcome.reason}")
        return outcome

    def _faulty(self, row: _Row, kind: str, right: list[Tensor]) -> None:
        row.kind = kind
        wrong = row.changed(right)
        if not (self._second_night or row.meets_standard(wrong)):
            self.counts.update([(kind, "all"), (kind, "failed"), (kind, "standard")])
        elif len(row.right) > 1 or not all(map(_same, wrong, right)):
            self._count(row, kind, row.trial(kind))

    def _count(self, row: _Row, kind: str, outcome: Outcome) -> None:
        fails = outcome.status is Status.FAILED
        if fails or row.differs():
            self.counts[kind, "all"] += 1
            self.counts[kind, "failed"] += fails
            first = row.answers.get(OWN)
            self.counts[kind, "standard"] += not (first and row.meets_standard(first))
            if not fails:
                self._show(f"survivor, {kind}: {row.case.where} {row.case.op} {row.case.dtype}")

    def figures(self) -> Iterator[Figure]:
        counts = self.counts
        for kind in (*mutants.FAULTS, mutants.SWAPPED):
            if planted := counts[kind, "all"]:
                bare, left = (
                    100 * counts[kind, "standard"] / planted,
                    planted - counts[kind, "failed"],
                )
                note = f"{left} of {planted:,} survive; the standard alone fails {bare:.2f}%"
                share = 100 * counts[kind, "failed"] / planted
                yield Figure(f"Mutants that fail: {kind}", share, "%", at_least=99.5, note=note)
        for kind in (_RIGHT, _ULP, _REORDERED):
            note = (
                f"of {counts[kind, 'all']:,}; the standard fails {counts[kind, 'standard']:,} more"
            )
            measure = f"Sound kernels that only the guards fail: {kind}"
            yield Figure(measure, counts[kind, "failed"], "", at_most=0, note=note)
        twice = 100 * counts[_RIGHT, "twice"] / max(counts[_RIGHT, "all"], 1)
        yield Figure("Rows that are checked on other inputs too", twice, "%")
        yield Figure("Rows that end in an error, and get no mutants", self.errors, "", at_most=0)


def _positive_rows(paths: Sequence[Path], settings: Settings) -> list[tuple[Case, Soc]]:
    """Rows with one case id have the same inputs, so each id is taken once."""
    rows: dict[str, tuple[Case, Soc]] = {}
    for case in load(paths, settings).cases:
        is_ours = not isinstance(case, InvalidCase) and case.provider is None
        if (
            is_ours
            and case.expected_error in (None, "NO_ERROR")
            and case.elements <= _MOST_ELEMENTS
        ):
            for soc in filter(case.applies_to, _SOCS):
                rows.setdefault(case.case_id, (replace(case, kind=Kind.FUNC), soc))
    return list(rows.values())


@np.errstate(all="ignore")
def _census(
    rows: Sequence[tuple[Case, Soc]],
    settings: Settings,
    show: Callable[[str], object],
    *,
    second_night: bool = False,
) -> _Census:
    PROVIDERS.add("swapping", _Swapping)
    census = _Census(show, second_night=second_night)
    context: Context = open_context("cpu", settings, _SOCS[0])

    def check_fits(device: object, *, elements: int, **_: int) -> None:
        if elements > 2 * _MOST_ELEMENTS * case.ranks**2:
            raise TooLarge("its outputs are too large")

    with (
        patch.object(Trial, "run", lambda trial: census.examine(trial)),
        patch.object(memory, "check_fits", check_fits),
    ):
        for case, context.soc in rows:
            context.earlier_verdicts = {}
            outcome = run_case(case, context)
            if outcome.status is Status.ERROR:
                census.errors += 1
                show(f"error: {case.where} {case.op}: {outcome.reason} {outcome.log}")
    return census


def measure(options: Options, *, second_night: bool = False) -> Iterator[Figure]:
    settings = Settings(provider="swapping")
    rows = _positive_rows(_EXAMPLES, settings)
    return _census(rows, settings, lambda _: None, second_night=second_night).figures()


def main() -> None:
    command = argparse.ArgumentParser()
    command.add_argument("cases", nargs="*", type=Path, default=_EXAMPLES)
    command.add_argument("--sample", type=int, metavar="N", help="Take N rows, always the same.")
    command.add_argument("--list", action="store_true", help="Name each survivor and false alarm.")
    command.add_argument("--atk-executors", action="store_true", help="As for `farm run`.")
    command.add_argument(
        "--second-night", action="store_true", help="Offer each mutant the sound kernel's verdict."
    )
    arguments = command.parse_args()
    settings = Settings.model_validate(
        {"provider": "swapping", "atk_executors": arguments.atk_executors}
    )
    rows = _positive_rows(arguments.cases, settings)
    if arguments.sample:
        rows = random.Random(0).sample(rows, min(arguments.sample, len(rows)))
    keep_freed_memory()
    torch.set_num_threads(1)
    show = (lambda line: print(line, flush=True)) if arguments.list else lambda _: None
    for figure in _census(rows, settings, show, second_night=arguments.second_night).figures():
        print(figure)


if __name__ == "__main__":
    main()
