"""Running an ATB row: its stages C, I and S, and then the trial."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from torch import Tensor

from farm.errors import Unsupported
from farm.execution.blame import under_test
from farm.execution.context import Context
from farm.execution.trial import Trial
from farm.execution.variation import Variation
from farm.execution.workload import Call, Criteria, Goldens, Workload
from farm.formats.atb import checkout
from farm.formats.atb.call import AtbCall
from farm.formats.atb.case import AtbCase
from farm.formats.atb.checkout_data import CheckoutData
from farm.formats.atb.data import AtbData
from farm.formats.atb.options import AtbOptions
from farm.operators.base import OPERATORS, is_built_in, is_customized
from farm.operators.checks import Refusal
from farm.operators.status import Code, Ending, Stage
from farm.outcome import Outcome, Status
from farm.peaks import Cost
from farm.precision.rule import Rule
from farm.providers import plugins
from farm.providers.buffers import OutputLayout, layout_of
from farm.providers.eager import Eager
from farm.providers.host_data import has_host_data
from farm.providers.staged import NativeProvider, Request
from farm.tensors.dtypes import torch_dtype

_EXHAUSTED = (Code.OUT_OF_DEVICE_MEMORY, Code.OUT_OF_HOST_MEMORY)
_POISONOUS = (Code.RT_FAIL, Code.HCCL_FAIL, *_EXHAUSTED)


def run_row(case: AtbCase, context: Context) -> Outcome:
    data = _data(case, context)
    call = AtbCall(context.settings.provider, data)
    if not data.has_rules:
        _check_can_run(data, native=call.native)
    if not call.native and data.request.waived and case.expected.stage:
        raise Unsupported("the row tests ATB's rules, which this job turns off (rules: false)")
    provider = context.settings.provider
    if not context.provider(provider).implements(case.op):
        raise Unsupported(f"provider {provider} has no {case.op}")
    try:
        call.advance(case.expected)
        if call.reached is Stage.EXECUTE:
            data.check_inputs()
            if case.expected.stage is None:
                return replace(Trial(AtbWorkload(data, call)).run(), actual_error="NO_ERROR")
            with context.card_use.turn(), under_test(context.device):
                call.stage()
                call.execute()
    except Refusal as refusal:
        return _ended(case, call, refusal.code, str(refusal))
    return _ended(case, call, Code.NO_ERROR, "")


def _check_can_run(data: AtbData, *, native: bool) -> None:
    """For an operator that the farm lacks. A library is never blamed for senseless inputs."""
    case = data.case
    compared = case.expected.stage is None and data.context.settings.golden_mode != "Disable"
    if not data.knows_operator and (compared or not native):
        raise Unsupported(f"the farm has no operator {case.op}")
    if not native and case.expected.stage:
        raise Unsupported(f"the farm has no rules for {case.op}")
    if (
        native
        and not isinstance(data, CheckoutData)
        and case.expected.reaches(Stage.SETUP)
        and has_host_data(case.op)
        and any(map(is_customized, case.inputs))
    ):
        raise Unsupported(f"only --atb-checkout can make the values that {case.op} checks")


def _ended(case: AtbCase, call: AtbCall, code: Code, rule: str) -> Outcome:
    """The outcome of a row that stops at a stage, or that is refused."""
    ending, status, reason = Ending(call.reached, code), Status.PASSED, None
    if ending != case.expected:
        status = Status.OOM if code in _EXHAUSTED else Status.FAILED
        reason = f"expected {case.expected}, got {ending}{rule and ': '}{rule}"
    return Outcome(
        status,
        reason,
        judged_by="provider" if call.native else "rules",
        actual_error=str(ending),
        poisoned=call.native and code in _POISONOUS,
    )


class AtbWorkload(Workload):
    def __init__(self, data: AtbData, tested: AtbCall) -> None:
        """`tested` is the call of the provider under test. It has passed stage S."""
        super().__init__(data.case, data.context)
        self._data = data
        self._outputs = tested.outputs
        self._unclaimed = {data.context.settings.provider: tested}

    @property
    def inputs(self) -> Sequence[Tensor]:
        return self._data.inputs

    def call(self, provider: str) -> Call:
        if provider in self._unclaimed:
            return self._unclaimed.pop(provider)
        call = AtbCall(provider, self._data)
        try:
            call.advance(Ending())
        except Refusal as refusal:
            ending = Ending(call.reached, refusal.code)
            raise Unsupported(f"it refused the row with {ending}") from None
        return call

    def goldens(self) -> Goldens:
        return self._described(self._data.expected(self._outputs))

    def outline_of_goldens(self) -> Goldens | None:
        data = self._data
        is_ours = type(data) is AtbData and data.operator and is_built_in(type(data.operator))
        if is_ours and self._outputs is not None and not data.user_reference:
            return self._described(())
        return None

    def _described(self, tensors: Sequence[Tensor]) -> Goldens:
        data, name = self._data, self.context.settings.provider
        # The farm's own maths may return a view, since nobody is misled by that.
        provider = self.context.provider(name)
        may_share = self._outputs == () or isinstance(provider, Eager)
        views = None if may_share else data.aliases(self._outputs or ())
        runs_reference = type(provider) is Eager and not data.operator
        from_kernel = (
            (runs_reference or plugins.is_own_reference(name, self.case.op))
            and self.context.device.kind == "cpu"
            and not any(data.case.output_files)
        )
        return Goldens(tensors, data.source, data.third_party, views, from_kernel)

    def vary(self, variation: Variation) -> bool:
        return self._data.vary(variation)

    def output_layout(self, goldens: Goldens) -> Sequence[OutputLayout] | None:
        if self._outputs is None:
            return super().output_layout(goldens)
        return layout_of(self._outputs, with_formats=False)

    def criteria(self, outputs: Sequence[Tensor], goldens: Goldens) -> Criteria:
        settings, data = self.context.settings, self._data
        tensors = data.reconciled(outputs, goldens.tensors)
        method = settings.compare or "atb"
        rule = Rule(method, settings.tolerance, data.precision_type, data.reduction)
        if self._outputs is None:  # Neither the row nor inference gives the dtypes.
            dtypes = [tensor.dtype for tensor in goldens.tensors]
        else:
            dtypes = [torch_dtype(spec.dtype) for spec in self._outputs or data.specs]
        return Criteria(tensors, [rule] * len(tensors), dtypes)

    def cost(self, outputs: Sequence[Tensor]) -> Cost:
        op, inputs = self._data.operator, self.inputs
        if op and self._outputs == ():
            outputs = [inputs[index] for index in op.updates]
        # A checkout's generator may make inputs for a mode whose maths the farm lacks.
        with suppress(LookupError, ValueError, ArithmeticError, RuntimeError):
            if op:
                dtype = str(inputs[0].dtype).removeprefix("torch.")
                return Cost(op.bytes_moved(inputs, outputs), op.flops(inputs, outputs), dtype)
        return super().cost(outputs)

    def reshaped(self, outputs: Sequence[Tensor], goldens: Goldens) -> Sequence[Tensor]:
        """A kernel fills the buffer that the row declares, so an output may have that shape."""
        shaped = list(outputs)
        triples = zip(outputs, self._data.case.outputs or (), goldens.tensors, strict=False)
        for index, (output, declared, due) in enumerate(triples):
            if due.shape != declared.shape == output.shape and due.numel() == declared.elements:
                shaped[index] = output.reshape(due.shape)
        return shaped


def _data(case: AtbCase, context: Context) -> AtbData:
    kind = OPERATORS.find(case.op)
    waived = bool(kind and is_built_in(kind) and not AtbOptions.of(context.settings).rules)
    request = Request(case.op, _params_of_rank(case, context.rank), context.soc, waived)
    source = checkout.of(context)
    if source and hasattr(source.module, case.op):
        # Our rules need no tensors, so a row that they stop is spared the checkout's generators.
        native = isinstance(context.provider(context.settings.provider), NativeProvider)
        if native or case.expected.reaches(Stage.EXECUTE):
            return CheckoutData(case, request, context, source)
    return AtbData(case, request, context)


def _params_of_rank(case: AtbCase, rank: int) -> str:
    """As in ATB's runner, a negative rank stays, so that rows can test its refusal."""
    if case.ranks > 1:
        params = case.params
        if isinstance(stated := params.get("rank"), int | float) and stated >= 0:
            return json.dumps(params | {"rank": rank}, separators=(",", ":"))
    return case.params_json
