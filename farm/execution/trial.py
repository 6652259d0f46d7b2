"""Running one case of any format to its verdict, and timing it if it is a perf case."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from farm.cases.model import Kind
from farm.errors import FarmError, Unsupported
from farm.execution import guards, timing
from farm.execution.blame import KernelError, under_test
from farm.execution.dumps import with_dumps
from farm.execution.evidence import Round
from farm.execution.process_state import with_users_changes
from farm.execution.reuse import evidence_for
from farm.execution.variation import Variation
from farm.execution.workload import Call, Workload
from farm.operators.checks import Refusal
from farm.outcome import ON_NEW_VALUES, ON_OTHER_INPUTS, Outcome, Status
from farm.precision import methods
from farm.precision.judging import failed
from farm.precision.pairs import is_dense
from farm.precision.rule import Rule
from farm.tensors.dtypes import same_bits

_COLLECTIVE_SAMPLES = 40
_DETERMINISM_REPEATS = 3
_JUST_OVER = 1.001
"""The error ratio of a kernel whose only fault is that its results vary."""


class _Execution(NamedTuple):
    results: Sequence[Tensor]
    """The results as the kernel returned them."""
    outputs: list[Tensor]
    """The results on the host. On a CPU they share their memory with `results`."""


class Trial:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._case = workload.case
        self._settings = workload.context.settings
        self._device = workload.context.device
        self._turn = workload.context.card_use.turn
        self._call = workload.call(self._settings.provider)
        self._evidence = evidence_for(workload)
        self._own = self._evidence.own if self._evidence else None
        # Ranks keep in step: one that has failed must still answer the calls of its peers.
        self._in_step = self._case.ranks > 1
        least = _DETERMINISM_REPEATS if self._settings.deterministic else 1
        self._repeats = max(self._settings.repeats, least)
        self._last = _Execution((), [])
        self._first_outputs: list[Tensor] | None = None
        self._builds_on_last = False
        self._deterministic: bool | None = None
        self._third_parties: dict[Variation, list[Tensor] | str] = {}

    def run(self) -> Outcome:
        outcome, notes = self._checked_and_timed(), self._workload.notes
        if self._settings.deterministic and self._deterministic is False:
            reason = "the outputs differ between executions on the same inputs (--deterministic)"
            outcome = replace(failed(outcome, reason, _JUST_OVER), timing=None)
        if self._evidence and outcome.status is Status.PASSED:
            reusable, is_reused = self._evidence.reusable_verdict(), self._evidence.is_reused
            if reusable:
                outcome = replace(outcome, reusable_verdict=reusable, verdict_reused=is_reused)
        is_circular = self._own and self._own.goldens.from_kernel and outcome.accuracy
        return replace(
            outcome,
            judged_by="itself" if is_circular and outcome.status is Status.PASSED else "provider",
            reference=self._own.goldens.source if self._own else None,
            deterministic=self._deterministic,
            details=outcome.details | ({"notes": notes} if notes else {}),
        )

    def _goes_on(self, outcome: Outcome) -> bool:
        return outcome.status is not Status.FAILED or self._in_step

    def _checked_and_timed(self) -> Outcome:
        outcome = self._first_check()
        for _ in range(self._repeats - 1):
            if self._goes_on(outcome):
                outcome = max(outcome, self._checked(self._own), key=_badness)
        if self._evidence and self._goes_on(outcome):
            if self._in_step:
                telling = self._evidence.common_round()
            else:
                telling = self._evidence.telling_round(self._last.outputs)
            if telling:
                outcome = _and_then(outcome, ON_OTHER_INPUTS, self._checked(telling))
        if self._case.kind is Kind.PERF and self._goes_on(outcome):
            return self._timed_and_checked(outcome)
        return outcome

    def _first_check(self) -> Outcome:
        """Outputs start as poison. Where a library promises zeros, only zeros can fail a kernel."""
        buffers = self._call.buffers
        if not (buffers and buffers.zeros_are_promised):
            return self._checked(self._own)
        if not self._in_step and self._own:
            outcome = self._checked(self._own)
            if outcome.status is Status.PASSED:
                return outcome
        was_poisoned, self._first_outputs, buffers.blank = self._last.outputs, None, 0
        outcome = self._checked(self._own)
        if was_poisoned and outcome.status is Status.PASSED:
            self._workload.notes.append("the kernel relies on outputs that start as zeros")
        return outcome

    def _checked(self, given: Round | None, *, as_timed: bool = False) -> Outcome:
        """Executes the kernel under test once, and judges that."""
        self._forget_results()
        if not (given and self._evidence):
            self._last = self._execute(self._call, None, as_timed=as_timed)
            return self._judged_and_dumped(None)
        with self._evidence.using(given.variation):
            self._last = self._execute(self._call, given, as_timed=as_timed)
            if self._case.kind is Kind.PERF and given is self._own and not as_timed:
                buffers = self._call.buffers
                self._builds_on_last = not buffers or buffers.inputs_changed() or not buffers.blank
            return self._judged_and_dumped(given)

    def _forget_results(self) -> None:
        guards.wipe(self._last.results)
        self._last = _Execution((), [])

    def _judged_and_dumped(self, given: Round | None) -> Outcome:
        outputs, dump = self._last.outputs, self._settings.dump
        outcome = self._judged(self._call, self._last, given)
        if given is self._own and (self._repeats > 1 or self._case.kind is Kind.PERF):
            self._compare_with_first(outputs)
        if dump.roles or (dump.on_fail and outcome.status is Status.FAILED):
            goldens = self._evidence.goldens_of(given).tensors if given and self._evidence else ()
            inputs = self._workload.inputs
            return with_dumps(outcome, dump, inputs=inputs, outputs=outputs, expected=goldens)
        return outcome

    def _compare_with_first(self, outputs: Sequence[Tensor]) -> None:
        if not all(map(is_dense, outputs)) or not self._own:
            return
        if (first := self._first_outputs) is None:
            self._first_outputs = [output.clone() for output in outputs]
        elif self._deterministic is not False:
            self._deterministic = len(first) == len(outputs) and all(map(same_bits, first, outputs))

    def _stage(self, call: Call, given: Round | None) -> list[int]:
        """Puts the inputs and blank outputs on the device. Returns the outputs' sizes in bytes."""
        _ = self._workload.inputs  # An error in making them is not the kernel's.
        layout = self._workload.output_layout(given.goldens) if given else None
        with under_test(self._device):
            if call.buffers:
                call.buffers.blank_outputs(layout)
            call.stage()
        return [each.nbytes for each in layout or ()]

    def _execute(self, call: Call, given: Round | None, *, as_timed: bool = False) -> _Execution:
        sizes = self._stage(call, given)
        with under_test(self._device):
            with guards.poisoned_memory(self._device, sizes), self._turn():
                results = call.launch() if as_timed else call.execute()
                self._device.synchronize()
            return _Execution(results, guards.fetch_outputs(self._device, results))

    def _judged(self, call: Call, execution: _Execution, given: Round | None) -> Outcome:
        if not (given and self._evidence):
            return Outcome(Status.SKIPPED, "executed, but not compared")
        breach = _stray_write(call) or call.missed_update()
        if call.buffers and not breach:
            breach = guards.shared_memory(call.buffers, execution.results, given.goldens.views)
        evidence = self._evidence

        def judge() -> Outcome:
            whole = given._replace(goldens=evidence.goldens_of(given))
            outputs = self._workload.reshaped(execution.outputs, whole.goldens)
            criteria = self._workload.criteria(outputs, whole.goldens)
            third_party = self._third_party_for(criteria.rules, whole)
            return evidence.verdict(whole, outputs, criteria, third_party)

        is_tested = call is self._call
        outcome = evidence.reused_or(judge, given, execution.outputs) if is_tested else judge()
        return failed(outcome, breach) if breach else outcome

    def _third_party_for(self, rules: Sequence[Rule], given: Round) -> Sequence[Tensor] | None:
        if (name := self._settings.third_party) is None:
            return given.goldens.third_party
        if given.variation not in self._third_parties:
            ran = self._run_other("third party", name, given)
            self._third_parties[given.variation] = (
                ran[1].outputs if ran else self._workload.notes[-1]
            )
        if isinstance(outputs := self._third_parties[given.variation], str):
            if any(methods.named(rule.method).needs_third_party for rule in rules):
                raise Unsupported(outputs)
            return given.goldens.third_party
        return self._workload.reshaped(outputs, given.goldens)

    def _run_other(
        self, role: str, provider: str, given: Round | None
    ) -> tuple[Call, _Execution] | None:
        """Executes a provider that is not under test. Its faults fail no row."""
        try:
            call = self._workload.call(provider)
            if call.buffers and call.buffers.zeros_are_promised:
                call.buffers.blank = 0
            return call, self._execute(call, given)
        except Refusal as refusal:
            cause = f"it refused the row with {refusal.code.label}"
        except (Unsupported, KernelError) as error:
            if self._device.classify(error.__cause__ or error):
                raise FarmError(f"the {role} {provider} upset the device: {error}") from error
            cause = str(error)
        self._workload.notes.append(f"the {role} {provider} did not run: {cause}")
        return None

    def _baseline(self) -> tuple[str, timing.Work] | None:
        name = self._settings.baseline
        if not (name and (ran := self._run_other("baseline", name, self._own))):
            return None
        verdict = self._judged(*ran, self._own)
        if verdict.status is Status.FAILED:
            self._workload.notes.append(f"the baseline {name} is wrong: {verdict.reason}")
            if self._case.ranks == 1:
                return None
        return name, ran[0].launch

    def _timed_and_checked(self, outcome: Outcome) -> Outcome:
        """Checks the last timed launch, then one on fresh inputs, then one on other values."""
        checks = [("while timed", self._timed(outcome))]
        if self._goes_on(checks[-1][1]):
            checks.append(("after timing", self._checked(self._own, as_timed=True)))
        if self._evidence and self._goes_on(checks[-1][1]):
            found = self._evidence.common_round() if self._in_step else self._evidence.other_round()
            if found:
                checks.append((ON_NEW_VALUES, self._checked(found, as_timed=True)))
        for when, check in checks:
            outcome = _and_then(outcome, when, check)
        return outcome if outcome.status is Status.FAILED else checks[0][1]

    def _timed(self, outcome: Outcome) -> Outcome:
        """Returns the outcome with its timing, or the failure of the last launch."""
        call, device, hand_over = self._call, self._device, self._workload.context.hand_over_timing
        baseline = None if hand_over else self._baseline()
        self._forget_results()
        self._stage(call, self._own)
        if hand_over:
            with with_users_changes():
                hand_over(call.launch)
            return outcome
        results: Sequence[Tensor] = ()

        def launch() -> None:
            nonlocal results
            results = ()  # The kernel then allocates as it would if nobody kept its results.
            results = call.launch()

        instruments, random_state = guards.instruments(device), torch.get_rng_state()
        with self._turn(), under_test(device):
            samples = _COLLECTIVE_SAMPLES if self._in_step else None
            measured = self._workload.context.time(launch, baseline, samples)
            if replaced := guards.replaced_instrument(instruments, guards.instruments(device)):
                return failed(outcome, replaced)
            self._last = _Execution(results, guards.fetch_outputs(device, results))
        # A launch has no fixed answer if it draws random numbers, or builds on the one before.
        check = outcome
        if not self._builds_on_last and torch.equal(random_state, torch.get_rng_state()):
            check = self._judged_and_dumped(self._own)
        elif self._own and (breach := _stray_write(call)):
            check = failed(outcome, breach)
        with under_test(device):
            parts = call.host_times_us()
        if check.status is Status.FAILED:
            return check
        peak = (measured.peak_memory_bytes or 0) + call.workspace_bytes()
        total = sum(parts.values()) or None
        return replace(
            outcome,
            timing=replace(measured, peak_memory_bytes=peak, host_total_us=total),
            cost=self._workload.cost(self._last.outputs),
            details=outcome.details | ({"host_times_us": parts} if parts else {}),
        )


def _stray_write(call: Call) -> str | None:
    return (call.buffers and call.buffers.overrun()) or call.stray_write()


def _and_then(outcome: Outcome, when: str, check: Outcome) -> Outcome:
    """A further check can fail a row. If it passes, the row keeps the figures of its own inputs."""
    if outcome.status is Status.FAILED or check.status is not Status.FAILED:
        return outcome
    return replace(check, reason=f"{when}: {check.reason}")


def _badness(outcome: Outcome) -> tuple[bool, float]:
    return outcome.status is Status.FAILED, outcome.accuracy.error_ratio if outcome.accuracy else 0
