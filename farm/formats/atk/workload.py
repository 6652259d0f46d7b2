"""One ATK case, as the trial takes it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from farm.errors import Unsupported
from farm.execution import memory
from farm.execution.context import Context
from farm.execution.counting import count
from farm.execution.trial import Trial
from farm.execution.variation import Variation, Varied
from farm.execution.workload import Call, Criteria, Goldens, Workload
from farm.formats.atk import inputs
from farm.formats.atk.call import AtkCall
from farm.formats.atk.case import FUNCTION, AtkCase
from farm.formats.atk.data import EDGES, AtkData
from farm.formats.atk.references import ExecutorReference, FunctionReference, reference_of
from farm.outcome import Outcome, Status
from farm.peaks import Cost
from farm.precision.methods.distribution import LEAST_SAMPLE
from farm.precision.rule import Rule
from farm.providers import plugins
from farm.providers.aclnn import Aclnn
from farm.providers.eager import Eager
from farm.tensors import draws
from farm.tensors.dtypes import dtype_name
from farm.tensors.results import flattened


def run(case: AtkCase, context: Context) -> Outcome:
    workload = AtkWorkload(case, context)
    outcome = Trial(workload).run()
    if outcome.status is Status.FAILED and outcome.accuracy and workload.has_special_goldens:
        remark = "ATK would pass it unseen, since the reference holds NaN or Inf"
        outcome = replace(outcome, reason=f"{outcome.reason}; {remark}")
    mapping = {"atk_standard": str(case.standard), "mapped_to": workload.method}
    return replace(outcome, details=outcome.details | mapping)


class AtkWorkload(Workload):
    case: AtkCase

    def __init__(self, case: AtkCase, context: Context) -> None:
        super().__init__(case, context)
        self._reference = reference_of(case, context)
        self._varied = Varied[AtkData]()
        self._provider = context.provider(context.settings.provider)
        self.method = context.settings.compare or case.standard.method
        counts = [math.prod(item.shape) for item in case.tensors]
        sizes = [getattr(torch, item.dtype).itemsize for item in case.tensors]
        memory.check_fits(
            context.device,
            elements=2 * sum(counts),  # The outputs are not known yet.
            nbytes=2 * sum(count * size for count, size in zip(counts, sizes, strict=True)),
            working_bytes=32 * max(counts, default=0),  # Values are drawn in float64.
        )

    def _data(self) -> AtkData:
        variation = self._varied.variation
        return self._varied.get(
            lambda: AtkData(self.case, self.context, self._reference, variation)
        )

    @property
    def inputs(self) -> Sequence[Tensor]:
        return self._data().edited.tensors()

    @property
    def has_special_goldens(self) -> bool:
        floats = (each for each in self._data().evaluation.tensors if each.is_floating_point())
        return not all(each.double().isfinite().all() for each in floats)

    def vary(self, variation: Variation) -> bool:
        """Other inputs would only give a statistical test more chances for a false alarm."""
        if variation.draw and self.method == "distribution":
            return False
        self._varied.variation = variation
        return True

    def call(self, provider: str) -> Call:
        return AtkCall(provider, self._data)

    def goldens(self) -> Goldens:
        data, settings = self._data(), self.context.settings
        base = data.evaluation.tensors
        if self.case.api_type == FUNCTION and data.dtypes == [torch.bool]:
            self.last_resorts = (EDGES,)
        if self.method == "distribution" and min(map(torch.numel, base)) < LEAST_SAMPLE:
            raise Unsupported(f"a distribution cannot be judged on under {LEAST_SAMPLE} elements")
        wide = data.wide.tensors if self._promotes and data.wide else base
        if [each.shape for each in wide] != [each.shape for each in base]:
            wide = base
        # A comparison or an index is decided in the case's own dtype.
        tensors = [w if _is_wider(w.dtype, b.dtype) else b for w, b in zip(wide, base, strict=True)]
        is_promoted = any(t.dtype != d for t, d in zip(tensors, data.dtypes, strict=True))
        is_same_call = type(self._provider) is Eager and self.context.device.kind == "cpu"
        is_same_plugin = any(
            plugins.is_own_reference(settings.provider, name)
            for name in (self.case.op, self.case.function)
        )
        source = f"draws v{draws.VERSION}, atk inputs v{inputs.VERSION}, {self._reference.source}"
        fills_buffers = isinstance(self._provider, Aclnn)
        return Goldens(
            tensors,
            f"{source} on the CPU{', promoted' * is_promoted}",
            third_party=list(map(Tensor.to, base, data.dtypes)),
            views=None if fills_buffers or self.case.updated else data.evaluation.views,
            from_kernel=(is_same_call or is_same_plugin) and not is_promoted,
        )

    @property
    def _promotes(self) -> bool:
        """On an NPU, an executor is taken as its author wrote it, which is what ATK does."""
        settings = self.context.settings
        if settings.golden_mode == "Promote" or self.method == "cross_check":
            return True
        if not settings.compare and (self.case.standard.is_exact or self.method == "distribution"):
            return False
        return (
            not isinstance(self._reference, ExecutorReference) or self.context.device.kind != "npu"
        )

    def criteria(self, outputs: Sequence[Tensor], goldens: Goldens) -> Criteria:
        data = self._data()
        dtypes = list(data.dtypes)
        for index, (output, due) in enumerate(zip(outputs, data.dtypes, strict=False)):
            if output.dtype != due and output.dtype == data.narrower(index):
                dtypes[index] = output.dtype
        return Criteria(goldens.tensors, list(map(self._rule, dtypes)), dtypes)

    def cost(self, outputs: Sequence[Tensor]) -> Cost:
        """Calls a torch function on tensors that have no values. Many functions refuse those."""
        with suppress(Exception):
            if isinstance(reference := self._reference, FunctionReference):
                data = self._data().edited.mapped(
                    lambda tensor: torch.empty_like(tensor, device="meta")
                )
                with torch.device("meta"):
                    return count(lambda: flattened(reference.as_kernel(data)), data.tensors())
        return super().cost(outputs)

    def _rule(self, dtype: torch.dtype) -> Rule:
        settings = self.context.settings
        if settings.compare:
            return Rule(settings.compare, settings.tolerance)
        quantises = "float" in (self.case.dtype or "") and isinstance(
            self._reference, ExecutorReference
        )
        return self.case.standard.rule(dtype_name(dtype), from_floats=quantises)


def _is_wider(wide: torch.dtype, own: torch.dtype) -> bool:
    return (own.is_floating_point or own.is_complex) and wide.itemsize > own.itemsize
