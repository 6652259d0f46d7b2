"""Running one case of any format to its verdict, and timing it if it is a perf case."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from torch import Tensor

from farm.cases.model import Kind
from farm.errors import FarmError, Unsupported
from farm.execution import guards, timing
from farm.execution.blame import KernelError, under_test
from farm.execution.dumps import with_dumps
from farm.execution.workload import Call, Workload
from farm.operators.checks import Refusal
from farm.outcome import Outcome, Status
from farm.precision import methods
from farm.precision.judging import judge
from farm.precision.rule import Rule

_COLLECTIVE_SAMPLES = 40


class Trial:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._case = workload.case
        self._settings = workload.context.settings
        self._device = workload.context.device
        self._call = workload.call(self._settings.provider)
        self._goldens = None if self._settings.golden_mode == "Disable" else workload.goldens()

    def run(self) -> Outcome:
        outcome, notes = self._checked_and_timed(), self._workload.notes
        return replace(
            outcome,
            judged_by="provider",
            reference=self._goldens.source if self._goldens else None,
            details=outcome.details | ({"notes": notes} if notes else {}),
        )

    def _checked_and_timed(self) -> Outcome:
        # Ranks keep in step: one that has failed must still answer the calls of its peers.
        in_step = self._case.ranks > 1
        outcome = self._checked()
        for _ in range(self._settings.repeats - 1):
            if outcome.status is not Status.FAILED or in_step:
                outcome = max(outcome, self._checked(), key=_badness)
        if self._case.kind is Kind.PERF and (outcome.status is not Status.FAILED or in_step):
            timed, after = self._timed(outcome), self._checked(as_timed=True)
            if outcome.status is Status.FAILED:
                return outcome
            if after.status is Status.FAILED:
                return replace(after, reason=f"after timing: {after.reason}")
            return timed
        return outcome

    def _checked(self, *, as_timed: bool = False) -> Outcome:
        outputs = self._execute(self._call, as_timed=as_timed)
        outcome, dump = self._judged(self._call, outputs), self._settings.dump
        if dump.roles or dump.on_fail:
            inputs, goldens = self._workload.inputs, self._goldens.tensors if self._goldens else ()
            return with_dumps(outcome, dump, inputs=inputs, outputs=outputs, expected=goldens)
        return outcome

    def _execute(self, call: Call, *, as_timed: bool = False) -> list[Tensor]:
        """Executes once on fresh inputs, and returns the outputs on the host."""
        _ = self._workload.inputs  # An error in making them is not the kernel's.
        with under_test(self._device):
            call.stage()
            results = call.launch() if as_timed else call.execute()
            self._device.synchronize()
            return guards.fetch_outputs(self._device, results)

    def _judged(self, call: Call, outputs: Sequence[Tensor]) -> Outcome:
        if self._goldens is None:
            return Outcome(Status.SKIPPED, "executed, but not compared")
        outputs = self._workload.reshaped(outputs, self._goldens)
        goldens, rules, dtypes = self._workload.criteria(outputs, self._goldens)
        third_party = self._third_party_for(rules)
        outcome = judge(outputs, goldens, rules, dtypes=dtypes, third_party=third_party)
        return _failed(outcome, write) if (write := call.stray_write()) else outcome

    def _third_party_for(self, rules: Sequence[Rule]) -> Sequence[Tensor] | None:
        assert self._goldens
        if self._settings.third_party is None:
            return self._goldens.third_party
        if isinstance(outputs := self._third_party, str):
            if any(methods.named(rule.method).needs_third_party for rule in rules):
                raise Unsupported(outputs)
            return self._goldens.third_party
        return self._workload.reshaped(outputs, self._goldens)

    @cached_property
    def _third_party(self) -> list[Tensor] | str:
        """The third party's outputs, or the reason why there are none."""
        assert self._settings.third_party
        ran = self._run_other("third party", self._settings.third_party)
        return ran[1] if ran else self._workload.notes[-1]

    def _run_other(self, role: str, provider: str) -> tuple[Call, list[Tensor]] | None:
        """Executes a provider that is not under test. Its faults fail no row."""
        try:
            call = self._workload.call(provider)
            return call, self._execute(call)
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
        if not (name and (ran := self._run_other("baseline", name))):
            return None
        verdict = self._judged(*ran)
        if verdict.status is Status.FAILED:
            self._workload.notes.append(f"the baseline {name} is wrong: {verdict.reason}")
            if self._case.ranks == 1:
                return None
        return name, ran[0].launch

    def _timed(self, outcome: Outcome) -> Outcome:
        if hand_over := self._workload.context.hand_over_timing:
            hand_over(self._call.launch)
            return outcome
        baseline = self._baseline()
        with under_test(self._device):
            measured = timing.measure(
                self._device,
                self._settings.timing,
                self._call.launch,
                baseline,
                fixed_samples=_COLLECTIVE_SAMPLES if self._case.ranks > 1 else None,
            )
            parts = self._call.host_times_us()
        peak = (measured.peak_memory_bytes or 0) + self._call.workspace_bytes()
        measured = replace(measured, peak_memory_bytes=peak)
        return replace(
            outcome,
            timing=replace(measured, host_total_us=sum(parts.values()) or None),
            details=outcome.details | ({"host_times_us": parts} if parts else {}),
        )


def _failed(outcome: Outcome, reason: str) -> Outcome:
    """Makes the outcome a failure, however close the outputs came."""
    accuracy = outcome.accuracy
    return replace(
        outcome,
        status=Status.FAILED,
        reason="; ".join(filter(None, [reason, outcome.reason])),
        accuracy=accuracy and replace(accuracy, error_ratio=max(2, accuracy.error_ratio)),
    )


def _badness(outcome: Outcome) -> tuple[bool, float]:
    return outcome.status is Status.FAILED, outcome.accuracy.error_ratio if outcome.accuracy else 0
