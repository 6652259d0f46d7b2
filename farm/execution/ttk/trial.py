"""One e2e row, to a verdict and perhaps a latency."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from farm.cases.model import Kind
from farm.cases.specs import Format
from farm.cases.ttk.case import Operand, TtkCase
from farm.devices.npu import Npu
from farm.errors import FarmError, Unsupported, describe
from farm.execution import memory, timing
from farm.execution.context import Context
from farm.execution.dumps import with_dumps
from farm.execution.runner import KernelError, under_test
from farm.execution.ttk import npu_modes, tolerances, writes
from farm.execution.ttk.apis import resolve
from farm.execution.ttk.binding import bind
from farm.execution.ttk.calls import Call
from farm.execution.ttk.inputs import viewed
from farm.execution.ttk.oracle import Expected, Oracle
from farm.execution.ttk.values import torch_dtype
from farm.execution.verdicts import badness, spoilt
from farm.outcome import Outcome, Status
from farm.precision.judging import judge
from farm.precision.rule import Rule
from farm.providers import plugins
from farm.providers.compiled import compiled

_EAGER = ("torch", "torch-npu")


class Execution(NamedTuple):
    call: Call
    work: Callable[[], list[Tensor]]
    outputs: list[Tensor]
    """On the host."""


class Trial:
    def __init__(self, case: TtkCase, context: Context) -> None:
        self.case = case
        self.settings = context.settings
        self.device = context.device
        self.binding = bind(resolve(case.op, self.device.kind, self.settings.allow_packages), case)
        self.oracle = Oracle(case, self.binding, context)
        self._notes: list[str] = []

    def run(self) -> Outcome:
        self._prepare()
        expected = self._expected
        outcome, execution = self._attempt()
        for _ in range(self.settings.repeats - 1):
            if outcome.status is not Status.FAILED:
                tried = [(outcome, execution), self._attempt()]
                outcome, execution = max(tried, key=lambda each: badness(each[0]))
        if self.case.kind is Kind.PERF and outcome.status is not Status.FAILED:
            outcome = self._timed(execution, outcome)
            after, execution = self._attempt()
            if after.status is Status.FAILED:
                outcome = replace(after, reason=f"after timing: {after.reason}")
        outcome = replace(
            outcome,
            judged_by="provider",
            reference=expected.source if expected else None,
            details=outcome.details | ({"notes": self._notes} if self._notes else {}),
        )
        buffers = [buffer for slot in self.oracle.buffers for buffer in slot if buffer is not None]
        return with_dumps(
            outcome,
            self.settings.dump,
            inputs=list(map(viewed, buffers, self.case.operands)),
            outputs=execution.outputs,
            expected=expected.tensors if expected else (),
        )

    def _prepare(self) -> None:
        case, spec = self.case, self.oracle.spec
        if case.files:
            raise Unsupported("an e2e row takes no manual binaries")
        if hooks := spec.unused_hooks:
            raise Unsupported(f"the farm does not call a spec's {', '.join(hooks)}")
        counts = [max(each.elements, math.prod(each.shape)) for each in case.operands]
        sizes = [torch_dtype(each.dtype).itemsize for each in case.operands]
        memory.check_fits(
            self.device,
            elements=sum(counts),
            nbytes=sum(count * size for count, size in zip(counts, sizes, strict=True)),
            working_bytes=32 * max(counts, default=0),  # Values are drawn in float64.
        )
        if isinstance(self.device, Npu):
            npu_modes.apply(case, self.device)
        others_may_use_them = (
            spec.members or case.golden_api or self.settings.provider not in _EAGER
        )
        if self.binding.withheld and not others_may_use_them:
            withheld = ", ".join(self.binding.withheld)
            self._notes.append(f"{case.op} has no parameter {withheld}: not passed")

    @cached_property
    def _expected(self) -> Expected | None:
        """None where nothing is compared."""
        case, mode = self.case, self.settings.golden_mode
        if (
            mode == "Disable"
            or case.golden_api == "disable"
            or self.binding.api.leaves_values_undefined
        ):
            return None
        # As in TTK, `mixed` promotes only where the row declares its outputs.
        outputs = [each for slot in case.output_slots for each in case.slots[slot].operands if each]
        methods = {
            self._rule(0, torch_dtype(each.dtype)).method for each in outputs or case.operands
        }
        implied = "cross_check" in methods or (bool(outputs) and "mixed" in methods)
        return self.oracle.expected(promote=mode == "Promote" or implied)

    def _attempt(self) -> tuple[Outcome, Execution]:
        execution = self._execute(self.settings.provider)
        return self._judged(execution), execution

    def _execute(self, provider: str) -> Execution:
        """Once, on fresh inputs."""
        call = Call(self.case, self.binding, self.oracle.buffers, self._place)
        work = self._work(call, provider)
        self.oracle.seed()
        with under_test(self.device):
            try:
                results = work()
            except NotImplementedError as error:
                lack = f"{provider} lacks this on the {self.device.kind}"
                raise Unsupported(f"{lack}: {describe(error)}") from error
            if strays := [r.device.type for r in results if r.dim() and not self.device.holds(r)]:
                raise KernelError(f"an output lies on {strays[0]}, not on the {self.device.kind}")
            return Execution(call, work, [self.device.fetch(each).to_dense() for each in results])

    def _place(self, buffer: Tensor, operand: Operand) -> Tensor:
        return self.device.put(buffer, Format.__members__.get(operand.format, Format.ND))

    def _work(self, call: Call, provider: str) -> Callable[[], list[Tensor]]:
        if provider in _EAGER:
            return call.of_api(self.binding.api.function, self.device.name)
        if provider == "torch-compile":
            return call.of_api(self._compiled, self.device.name)
        if implementation := (plugins.implementations(provider) or {}).get(self.case.op):
            return call.of_plugin(implementation)
        raise Unsupported(f"provider {provider} has no {self.case.op}")

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        function = self.binding.api.function
        return compiled(lambda *args, **kwargs: function(*args, **kwargs), self.device)

    def _judged(self, execution: Execution) -> Outcome:
        if (expected := self._expected) is None:
            return Outcome(Status.SKIPPED, "executed, but not compared")
        dtypes = expected.dtypes or self.oracle.acceptable(execution.outputs, expected.tensors)
        rules = [self._rule(index, dtype) for index, dtype in enumerate(dtypes)]
        outcome = judge(
            execution.outputs, expected.tensors, rules, dtypes=dtypes, third_party=self._third_party
        )
        stray = writes.stray(execution.call, self.oracle.buffers, expected.untouched, self.device)
        return spoilt(outcome, stray) if stray else outcome

    def _rule(self, output: int, dtype: torch.dtype) -> Rule:
        return tolerances.rule(self.case, output, dtype, self.oracle.spec, self.settings)

    @cached_property
    def _third_party(self) -> list[Tensor] | None:
        if not (name := self.settings.third_party):
            return None
        if not (execution := self._other("third party", name)):
            raise Unsupported(self._notes[-1])
        return execution.outputs

    def _other(self, role: str, provider: str) -> Execution | None:
        """A provider that is not under test, so that its faults fail no row."""
        try:
            return self._execute(provider)
        except (Unsupported, KernelError) as error:
            if self.device.classify(error.__cause__ or error):
                raise FarmError(f"the {role} {provider} upset the device: {error}") from error
            self._notes.append(f"the {role} {provider} did not run: {error}")
        return None

    def _timed(self, execution: Execution, outcome: Outcome) -> Outcome:
        baseline = None
        if (name := self.settings.baseline) and (other := self._other("baseline", name)):
            if (verdict := self._judged(other)).status is Status.FAILED:
                self._notes.append(f"the baseline {name} is wrong: {verdict.reason}")
            else:
                baseline = (name, other.work)
        with under_test(self.device):
            measured = timing.measure(self.device, self.settings.timing, execution.work, baseline)
        return replace(outcome, timing=measured)
