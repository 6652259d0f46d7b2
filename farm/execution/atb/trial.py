"""One ATB row through its stages, to a verdict and perhaps a latency."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from farm.cases.atb.case import AtbCase
from farm.cases.atb.status import Code, Ending, Stage
from farm.cases.model import Kind
from farm.cases.specs import TensorSpec
from farm.errors import Unsupported
from farm.execution import memory, timing
from farm.execution.atb.oracle import Oracle
from farm.execution.context import Context
from farm.execution.runner import KernelError, under_test
from farm.operators.checks import Refusal
from farm.outcome import Outcome, Status
from farm.precision.judging import judge
from farm.precision.rule import Rule
from farm.providers.base import Call, Request
from farm.tensors.dtypes import same_bits, torch_dtype

_COLLECTIVE_SAMPLES = 40


def run(case: AtbCase, context: Context) -> Outcome:
    return Trial(case, context).run()


class Trial:
    def __init__(self, case: AtbCase, context: Context) -> None:
        self.case = case
        self.context = context
        self.settings = context.settings
        self.device = context.device
        self.request = Request(case.op, _params_of_rank(case, context.rank), context.soc)
        self.oracle = Oracle(case, self.request, context)
        self.outputs: Sequence[TensorSpec] | None = case.outputs
        self._stage = Stage.CREATE

    def run(self) -> Outcome:
        name = self.settings.provider
        native = self.context.provider(name).native
        if not native and not self.oracle.knows_operator:
            raise Unsupported(f"the farm has no operator {self.case.op}")
        if not (native or self.oracle.has_rules or self.case.expected.stage is None):
            raise Unsupported(f"the farm has no rules for {self.case.op}")
        try:
            call = self.prepare(name, self.case.expected)
            if self._stage is Stage.EXECUTE:
                if self.case.expected.stage is None and self.settings.golden_mode != "Disable":
                    return self._verify(call)
                return self._unverified(call)
        except Refusal as refusal:
            return self._ended(Ending(self._stage, refusal.code), refusal.rule, ran=native)
        return self._ended(Ending(self._stage), None, ran=native)

    def prepare(self, provider: str, until: Ending) -> Call:
        """Takes a provider through the stages before E, as far as `until` goes."""
        self._stage = Stage.CREATE
        call = self.context.provider(provider).create(self.request)
        if until.reaches(Stage.INFER):
            self._stage = Stage.INFER
            inferred = call.infer(self.oracle.specs, self._load)
            if self.outputs is None and inferred is not None:
                self.outputs = tuple(inferred)
        if until.reaches(Stage.SETUP):
            self._stage = Stage.SETUP
            call.setup(self.outputs)
        if until.reaches(Stage.EXECUTE):
            self._stage = Stage.EXECUTE
        return call

    def execute(self, call: Call) -> list[Tensor]:
        """One execution on fresh inputs: its outputs, or without any its inputs, on the host."""
        self._load()
        with under_test(self.device):
            call.stage()
            results = call.execute()
        return self._collect(call, results)

    def _load(self) -> Sequence[Tensor]:
        specs, op = [*self.oracle.specs, *(self.outputs or ())], self.oracle.operator
        if "inputs" not in vars(self.oracle):
            copies = self.case.ranks**2  # Each rank on the node makes every rank's inputs.
            memory.check_fits(
                self.device,
                elements=copies * sum(spec.elements for spec in specs),
                nbytes=sum(spec.nbytes for spec in specs),
                working_bytes=op.working_bytes(self.oracle.specs)
                if op and self.oracle.legal
                else 0,
            )
        return self.oracle.inputs

    def _collect(self, call: Call, results: object) -> list[Tensor]:
        if self.outputs == ():
            results = call.inputs
        if not isinstance(results, list | tuple) or not all(isinstance(r, Tensor) for r in results):
            raise KernelError(
                f"the operator must return a list of tensors, not {type(results).__name__}"
            )
        if strays := [r.device.type for r in results if not self.device.holds(r)]:
            raise KernelError(f"an output lies on {strays[0]}, not on the {self.device.kind}")
        with under_test(self.device):
            return [self.device.fetch(result) for result in results]

    def _ended(self, ending: Ending, rule: str | None, *, ran: bool) -> Outcome:
        expected = self.case.expected
        reason = None if ending == expected else f"expected {expected}, got {ending}"
        return Outcome(
            Status.FAILED if reason else Status.PASSED,
            f"{reason}: {rule}" if reason and rule else reason,
            judged_by="provider" if ran else "rules",
            actual_error=str(ending),
            poisoned=ending.code in (Code.RT_FAIL, Code.HCCL_FAIL, Code.OUT_OF_DEVICE_MEMORY),
        )

    def _unverified(self, call: Call) -> Outcome:
        """Executes without comparing. With no accuracy, this is never a precision pass."""
        self.execute(call)
        if self.case.expected.stage:
            return self._ended(
                Ending(Stage.EXECUTE),
                None,
                ran=self.context.provider(self.settings.provider).native,
            )
        outcome = Outcome(Status.SKIPPED, "executed, but not compared", "provider", "NO_ERROR")
        return self._timed(call, outcome) if self.case.kind is Kind.PERF else outcome

    def _verify(self, call: Call) -> Outcome:
        actual = self.execute(call)
        expected = self.oracle.expected(in_place=self.outputs == ())
        third_party = self._third_party()
        outcome = self._judge(call, actual, expected, third_party)
        for _ in range(self.settings.repeats - 1):
            if outcome.status is Status.PASSED or self.case.ranks > 1:
                again = self._judge(call, self.execute(call), expected, third_party)
                outcome = max(outcome, again, key=_badness)
        # Ranks keep in step: one that failed must still answer its peers' calls.
        if self.case.kind is Kind.PERF and (outcome.status is Status.PASSED or self.case.ranks > 1):
            timed = self._timed(call, outcome)
            after = self._judge(call, self.execute(call), expected, third_party)
            if after.status is not Status.PASSED:
                outcome = replace(after, reason=f"after timing: {after.reason}")
            elif outcome.status is Status.PASSED:
                outcome = timed
        return replace(
            outcome, judged_by="provider", actual_error="NO_ERROR", reference=self.oracle.source
        )

    def _third_party(self) -> list[Tensor] | None:
        name = self.settings.third_party
        return self.execute(self.prepare(name, Ending())) if name else None

    def _judge(
        self,
        call: Call,
        actual: Sequence[Tensor],
        expected: Sequence[Tensor],
        third_party: Sequence[Tensor] | None,
    ) -> Outcome:
        op, specs = self.oracle.operator, self.oracle.specs
        legal = op is not None and self.oracle.legal
        if op and legal and [a.shape for a in actual] == [g.shape for g in expected]:
            expected = op.reconcile(self.oracle.inputs, actual, expected)
        rule = Rule(
            self.settings.compare or "atb",
            self.settings.tolerance,
            self.oracle.precision_type,
            op.reduction(specs) if op and legal else None,
        )
        outcome = judge(
            actual,
            expected,
            [rule] * len(expected),
            dtypes=self._dtypes(expected),
            third_party=third_party,
        )
        written = self._stray_write(call)
        if written is None:
            return outcome
        reason = "; ".join(filter(None, [f"the operator wrote to input {written}", outcome.reason]))
        accuracy = outcome.accuracy and replace(
            outcome.accuracy, error_ratio=max(2, outcome.accuracy.error_ratio)
        )
        return replace(outcome, status=Status.FAILED, reason=reason, accuracy=accuracy)

    def _dtypes(self, expected: Sequence[Tensor]) -> list[torch.dtype]:
        specs = self.oracle.specs if self.outputs == () else self.outputs or ()
        declared = [torch_dtype(spec.dtype) for spec in specs[: len(expected)]]
        return declared + [tensor.dtype for tensor in expected[len(declared) :]]

    def _stray_write(self, call: Call) -> int | None:
        """The first input that changed though the operator has no business writing it."""
        op = self.oracle.operator
        if op is None and self.outputs == ():
            return None
        writable = {*op.aliases.values(), *op.updates} if op else set()
        for index, (before, after) in enumerate(zip(self.oracle.inputs, call.inputs, strict=True)):
            if index not in writable and not same_bits(before, self.device.fetch(after)):
                return index
        return None

    def _timed(self, call: Call, outcome: Outcome) -> Outcome:
        baseline, note = None, None
        if name := self.settings.baseline:
            try:
                other = self.prepare(name, Ending())
                self.execute(other)
                baseline = (name, other.execute)
            except (Unsupported, Refusal, KernelError) as error:
                note = f"no speedup: the baseline {name} did not run: {error}"
        with under_test(self.device):
            measured = timing.measure(
                self.device,
                self.settings.timing,
                call.execute,
                baseline,
                fixed_samples=_COLLECTIVE_SAMPLES if self.case.ranks > 1 else None,
            )
            measured = replace(measured, host_total_us=call.host_total_us())
        return replace(outcome, timing=measured, reason=outcome.reason or note)


def _badness(outcome: Outcome) -> tuple[bool, float]:
    return (
        outcome.status is not Status.PASSED,
        outcome.accuracy.error_ratio if outcome.accuracy else 0,
    )


def _params_of_rank(case: AtbCase, rank: int) -> Mapping[str, Any]:
    """As in ATB's runner, a negative rank stays, so that rows can test its refusal."""
    params = case.params
    stated = params.get("rank")
    if case.ranks > 1 and isinstance(stated, int | float) and stated >= 0:
        params["rank"] = rank
    return params
