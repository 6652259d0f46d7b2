"""One ATB row to its verdict, and perhaps its latency."""

import json
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from farm.cases.atb.case import AtbCase
from farm.cases.atb.status import Code, Ending, Stage
from farm.cases.model import Kind
from farm.errors import FarmError, Unsupported
from farm.execution import timing
from farm.execution.atb import checkout
from farm.execution.atb.borrowed import BorrowedOracle
from farm.execution.atb.oracle import Oracle
from farm.execution.atb.subject import Subject
from farm.execution.context import Context
from farm.execution.dumps import with_dumps
from farm.execution.runner import KernelError, under_test
from farm.execution.verdicts import badness, spoilt
from farm.operators.checks import Refusal
from farm.outcome import Outcome, Status
from farm.precision import methods
from farm.precision.judging import judge
from farm.precision.rule import Rule
from farm.providers.base import Request
from farm.tensors.dtypes import torch_dtype

_COLLECTIVE_SAMPLES = 40
_EXHAUSTED = (Code.OUT_OF_DEVICE_MEMORY, Code.OUT_OF_HOST_MEMORY)
_POISONOUS = (Code.RT_FAIL, Code.HCCL_FAIL, *_EXHAUSTED)


def run(case: AtbCase, context: Context) -> Outcome:
    return Trial(case, context).run()


class Trial:
    def __init__(self, case: AtbCase, context: Context) -> None:
        self.case = case
        self.settings = context.settings
        self.device = context.device
        self.oracle = _oracle(case, context)
        self.subject = Subject(self.settings.provider, self.oracle)
        self._expected: Sequence[Tensor] = ()
        self._third_party: Sequence[Tensor] | None = None
        self._notes: list[str] = []

    def run(self) -> Outcome:
        case, oracle, subject = self.case, self.oracle, self.subject
        if not subject.provider.native and not oracle.has_rules:
            if not oracle.knows_operator:
                raise Unsupported(f"the farm has no operator {case.op}")
            if case.expected.stage:
                raise Unsupported(f"the farm has no rules for {case.op}")
        try:
            subject.advance(case.expected)
            if subject.stage is Stage.EXECUTE:
                oracle.check_inputs()
                if case.expected.stage is None:
                    return self._annotated(self._executed())
                subject.execute()
        except Refusal as refusal:
            return self._ended(Ending(subject.stage, refusal.code), str(refusal))
        return self._ended(Ending(subject.stage), "")

    def _ended(self, ending: Ending, rule: str) -> Outcome:
        """For a row that stops early, or is refused."""
        native, status, reason = self.subject.provider.native, Status.PASSED, None
        if ending != self.case.expected:
            status = Status.OOM if ending.code in _EXHAUSTED else Status.FAILED
            reason = f"expected {self.case.expected}, got {ending}{rule and ': '}{rule}"
        return Outcome(
            status,
            reason,
            judged_by="provider" if native else "rules",
            actual_error=str(ending),
            poisoned=native and ending.code in _POISONOUS,
        )

    def _annotated(self, outcome: Outcome) -> Outcome:
        return replace(
            outcome,
            judged_by="provider",
            actual_error="NO_ERROR",
            reference=self.oracle.source,
            details=outcome.details | {"notes": self._notes} if self._notes else outcome.details,
        )

    def _executed(self) -> Outcome:
        if self.settings.golden_mode != "Disable":
            self._expected = self.oracle.expected(self.subject.outputs)
            self._third_party = self._second_opinion()
        # Ranks keep in step: one that has failed must still answer its peers' calls.
        in_step = self.case.ranks > 1
        outcome = self._checked()
        for _ in range(self.settings.repeats - 1):
            if outcome.status is not Status.FAILED or in_step:
                outcome = max(outcome, self._checked(), key=badness)
        if self.case.kind is Kind.PERF and (outcome.status is not Status.FAILED or in_step):
            timed, after = self._timed(outcome), self._checked(as_timed=True)
            if outcome.status is Status.FAILED:
                return outcome
            if after.status is Status.FAILED:
                return replace(after, reason=f"after timing: {after.reason}")
            return timed
        return outcome

    def _checked(self, *, as_timed: bool = False) -> Outcome:
        actual = self.subject.execute(as_timed=as_timed)
        outcome = self._judged(self.subject, actual)
        dump = self.settings.dump
        if dump.roles or dump.on_fail:
            inputs, expected = self.oracle.inputs, self._expected
            return with_dumps(outcome, dump, inputs=inputs, outputs=actual, expected=expected)
        return outcome

    def _judged(self, subject: Subject, actual: Sequence[Tensor]) -> Outcome:
        settings, oracle = self.settings, self.oracle
        if settings.golden_mode == "Disable":
            return Outcome(Status.SKIPPED, "executed, but not compared")
        actual = self._as_expected(actual)
        expected = oracle.reconciled(actual, self._expected)
        rule = Rule(
            settings.compare or "atb", settings.tolerance, oracle.precision_type, oracle.reduction
        )
        outcome = judge(
            actual,
            expected,
            [rule] * len(expected),
            dtypes=self._dtypes(subject),
            third_party=self._third_party,
        )
        written = subject.stray_write()
        if written is not None:
            return spoilt(outcome, f"the operator wrote to input {written}")
        return outcome

    def _as_expected(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """A kernel fills the buffer that the row declares, so an output may have that shape."""
        shaped = list(outputs)
        triples = zip(outputs, self.case.outputs or (), self._expected, strict=False)
        for index, (output, declared, due) in enumerate(triples):
            if due.shape != declared.shape == output.shape and due.numel() == declared.elements:
                shaped[index] = output.reshape(due.shape)
        return shaped

    def _dtypes(self, subject: Subject) -> list[torch.dtype]:
        """Where neither the row nor inference gives them, the reference does."""
        if subject.outputs is None:
            return [tensor.dtype for tensor in self._expected]
        return [torch_dtype(spec.dtype) for spec in subject.outputs or self.oracle.specs]

    def _other(self, role: str, provider: str) -> tuple[Subject, list[Tensor]] | None:
        """One execution by a provider that is not under test, so that its faults fail no row."""
        other = Subject(provider, self.oracle)
        try:
            other.advance(Ending())
            return other, other.execute()
        except Refusal as refusal:
            cause = f"it refused the row with {Ending(other.stage, refusal.code)}"
        except (Unsupported, KernelError) as error:
            if self.device.classify(error.__cause__ or error):
                raise FarmError(f"the {role} {provider} upset the device: {error}") from error
            cause = str(error)
        self._notes.append(f"the {role} {provider} did not run: {cause}")
        return None

    def _second_opinion(self) -> Sequence[Tensor] | None:
        name = self.settings.third_party
        if ran := name and self._other("third party", name):
            return self._as_expected(ran[1])
        if name and methods.named(self.settings.compare or "atb").needs_third_party:
            raise Unsupported(self._notes[-1])
        return self.oracle.third_party

    def _baseline(self) -> tuple[str, timing.Work] | None:
        name = self.settings.baseline
        if not (name and (ran := self._other("baseline", name))):
            return None
        verdict = self._judged(*ran)
        if verdict.status is Status.FAILED:
            self._notes.append(f"the baseline {name} is wrong: {verdict.reason}")
            if self.case.ranks == 1:
                return None
        return name, ran[0].call.launch

    def _timed(self, outcome: Outcome) -> Outcome:
        call, baseline = self.subject.call, self._baseline()
        with under_test(self.device):
            measured = timing.measure(
                self.device,
                self.settings.timing,
                call.launch,
                baseline,
                fixed_samples=_COLLECTIVE_SAMPLES if self.case.ranks > 1 else None,
            )
            parts = call.host_times_us()
        return replace(
            outcome,
            timing=replace(measured, host_total_us=sum(parts.values()) or None),
            details=outcome.details | ({"host_times_us": parts} if parts else {}),
        )


def _oracle(case: AtbCase, context: Context) -> Oracle:
    request = Request(case.op, _params_of_rank(case, context.rank), context.soc)
    source = checkout.of(context)
    if source and hasattr(source.module, case.op):
        # Our rules need no tensors, so a row that they stop is spared the checkout's generators.
        native = context.provider(context.settings.provider).native
        if native or case.expected.reaches(Stage.EXECUTE):
            return BorrowedOracle(case, request, context, source)
    return Oracle(case, request, context)


def _params_of_rank(case: AtbCase, rank: int) -> str:
    """As in ATB's runner, a negative rank stays, so that rows can test its refusal."""
    if case.ranks > 1:
        params = case.params
        if isinstance(stated := params.get("rank"), int | float) and stated >= 0:
            return json.dumps(params | {"rank": rank}, separators=(",", ":"))
    return case.params_json
