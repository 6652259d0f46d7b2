"""One e2e row, to a verdict and perhaps a latency."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from farm.cases.model import Kind
from farm.cases.specs import Format
from farm.cases.ttk.case import Operand, TtkCase
from farm.errors import BadCell, Unsupported, describe
from farm.execution import memory, timing
from farm.execution.context import Context
from farm.execution.dumps import with_dumps
from farm.execution.runner import KernelError, under_test
from farm.execution.ttk import tolerances, writes
from farm.execution.ttk.apis import resolve
from farm.execution.ttk.binding import bind
from farm.execution.ttk.calls import Call
from farm.execution.ttk.inputs import viewed
from farm.execution.ttk.oracle import Expected, Oracle
from farm.execution.ttk.values import torch_dtype
from farm.outcome import Outcome, Status
from farm.precision.judging import judge
from farm.precision.rule import Rule
from farm.providers import plugins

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
        self.operands = [each for slot in case.slots for each in slot.operands if each]
        self.binding = bind(resolve(case.op, self.device.kind, self.settings.allow_packages), case)
        self.oracle = Oracle(case, self.binding, context)

    def run(self) -> Outcome:
        self._prepare()
        if self.settings.golden_mode == "Disable" or self.case.golden_api == "disable":
            execution, expected = self.execute(self.settings.provider), []
            outcome = self._timed(execution, Outcome(Status.SKIPPED, "executed, but not compared"))
        else:
            reference = self.oracle.expected(promote=self._promotes())
            outcome, execution = self._verify(reference)
            outcome, expected = replace(outcome, reference=reference.source), reference.tensors
        if notes := self._notes():
            outcome = replace(outcome, details=outcome.details | {"notes": notes})
        buffers = [buffer for slot in self.oracle.buffers for buffer in slot if buffer is not None]
        return with_dumps(
            replace(outcome, judged_by="provider"),
            self.settings.dump,
            inputs=list(map(viewed, buffers, self.operands)),
            outputs=[each if each.layout == torch.strided else None for each in execution.outputs],
            expected=expected,
        )

    def execute(self, provider: str) -> Execution:
        """One execution on fresh inputs."""
        call = Call(self.case, self.binding, self.oracle.buffers, self._place)
        work = self._work(call, provider)
        self.oracle.seed()
        with under_test(self.device):
            try:
                results = work()
            except NotImplementedError as error:
                raise Unsupported(
                    f"{provider} lacks this on the {self.device.kind}: {describe(error)}"
                ) from error
            if strays := [r.device.type for r in results if r.dim() and not self.device.holds(r)]:
                raise KernelError(f"an output lies on {strays[0]}, not on the {self.device.kind}")
            return Execution(call, work, [_dense(self.device.fetch(each)) for each in results])

    def _prepare(self) -> None:
        if self.case.files:
            raise Unsupported("an e2e row takes no manual binaries")
        counts = [max(each.elements, math.prod(each.shape)) for each in self.operands]
        sizes = [torch_dtype(each.dtype).itemsize for each in self.operands]
        memory.check_fits(
            self.device,
            elements=sum(counts),
            nbytes=sum(count * size for count, size in zip(counts, sizes, strict=True)),
            working_bytes=32 * max(counts, default=0),  # Values are drawn in float64.
        )
        if (
            mode := self.case.attributes.get("CubeMathType")
        ) is not None and self.device.kind == "npu":
            _set_cube_math_type(mode)

    def _place(self, buffer: Tensor, operand: Operand) -> Tensor:
        if operand.format not in Format.__members__ and self.device.kind == "npu":
            raise Unsupported(f"torch_npu has no format {operand.format}")
        return self.device.put(buffer, Format.__members__.get(operand.format, Format.ND))

    def _work(self, call: Call, provider: str) -> Callable[[], list[Tensor]]:
        function = self.binding.api.function
        if provider in _EAGER:
            return call.of_api(function, self.device.name)
        if provider == "torch-compile":
            return call.of_api(_compiled(function), self.device.name)
        if implementation := (plugins.implementations(provider) or {}).get(self.case.op):
            return call.of_plugin(implementation)
        raise Unsupported(f"provider {provider} has no {self.case.op}")

    def _promotes(self) -> bool:
        """As in TTK, `mixed` promotes only where the row declares its outputs."""
        if self.settings.golden_mode == "Promote":
            return True
        outputs = [
            each
            for slot in self.case.output_slots
            for each in self.case.slots[slot].operands
            if each
        ]
        methods = {
            self._rule(0, torch_dtype(each.dtype)).method for each in outputs or self.operands
        }
        return "cross_check" in methods or (bool(outputs) and "mixed" in methods)

    def _verify(self, expected: Expected) -> tuple[Outcome, Execution]:
        provider, other = self.settings.provider, self.settings.third_party
        third_party = self.execute(other).outputs if other else None

        def attempt() -> tuple[Outcome, Execution]:
            execution = self.execute(provider)
            return self._judge(execution, expected, third_party), execution

        outcome, execution = attempt()
        for _ in range(self.settings.repeats - 1):
            if outcome.status is Status.PASSED:
                outcome, execution = max((outcome, execution), attempt(), key=_badness)
        if self.case.kind is Kind.PERF and outcome.status is Status.PASSED:
            timed = self._timed(execution, outcome)
            after, execution = attempt()
            passed = after.status is Status.PASSED
            outcome = timed if passed else replace(after, reason=f"after timing: {after.reason}")
        return outcome, execution

    def _judge(
        self, execution: Execution, expected: Expected, third_party: Sequence[Tensor] | None
    ) -> Outcome:
        references = list(map(_dense, expected.tensors))
        dtypes = expected.dtypes or self._dtypes(execution.outputs, references)
        rules = [self._rule(index, dtype) for index, dtype in enumerate(dtypes)]
        outcome = judge(
            execution.outputs, references, rules, dtypes=dtypes, third_party=third_party
        )
        stray = writes.stray(execution.call, self.oracle.buffers, expected.untouched, self.device)
        return writes.spoilt(outcome, stray) if stray else outcome

    def _rule(self, output: int, dtype: torch.dtype) -> Rule:
        return tolerances.rule(self.case, output, dtype, self.oracle.spec, self.settings)

    def _dtypes(self, actual: Sequence[Tensor], expected: Sequence[Tensor]) -> list[torch.dtype]:
        """Another API's result may be of any width, but an output earns no looser tolerance
        by being narrower than both that result and the row's own tensors."""
        stated = {torch_dtype(each.dtype) for each in self.operands}
        stated |= {each for each in self.binding.given.values() if isinstance(each, torch.dtype)}

        def due(got: torch.dtype, wide: torch.dtype) -> torch.dtype:
            if (got.is_floating_point, got.is_complex) != (wide.is_floating_point, wide.is_complex):
                return wide
            narrowed = got in (torch.float16, torch.bfloat16) and any(
                d.is_floating_point for d in stated
            )
            return wide if narrowed and got not in stated else got

        pairs = [due(got.dtype, wide.dtype) for got, wide in zip(actual, expected, strict=False)]
        return pairs + [tensor.dtype for tensor in expected[len(pairs) :]]

    def _timed(self, execution: Execution, outcome: Outcome) -> Outcome:
        if self.case.kind is not Kind.PERF:
            return outcome
        baseline, note = None, None
        if name := self.settings.baseline:
            try:
                baseline = (name, self.execute(name).work)
            except (Unsupported, KernelError) as error:
                note = f"no speedup: the baseline {name} did not run: {error}"
        with under_test(self.device):
            measured = timing.measure(self.device, self.settings.timing, execution.work, baseline)
        return replace(outcome, timing=measured, reason=outcome.reason or note)

    def _notes(self) -> list[str]:
        spec, api = self.oracle.spec, self.binding.api.name
        notes = [f"the spec's {hook} is not used" for hook in spec.unused_hooks]
        if self.binding.withheld and spec.members is None and self.settings.provider in _EAGER:
            notes.append(f"{api} has no parameter {', '.join(self.binding.withheld)}: not passed")
        return notes


def _badness(judged: tuple[Outcome, Execution]) -> tuple[bool, float]:
    outcome = judged[0]
    return (
        outcome.status is not Status.PASSED,
        outcome.accuracy.error_ratio if outcome.accuracy else 0,
    )


@lru_cache(maxsize=1)
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(lambda *args, **kwargs: function(*args, **kwargs), dynamic=False)


def _dense(tensor: Tensor) -> Tensor:
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def _set_cube_math_type(mode: Any) -> None:
    """The precision of the NPU's matrix unit, as TTK sets it."""
    npu = torch.npu  # type: ignore[attr-defined]
    if mode not in range(5):
        raise BadCell("attributes", f"CubeMathType is {mode!r}, not one of 0 to 4")
    if not hasattr(npu, "CubeMathType"):
        raise Unsupported("this torch_npu has no CubeMathType")
    for unit in (npu.matmul, npu.conv):
        unit.cube_math_type = npu.CubeMathType(int(mode))
        unit.allow_hf32 = unit.cube_math_type == npu.CubeMathType.USE_HF32
