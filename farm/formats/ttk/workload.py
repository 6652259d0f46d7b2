"""One e2e or aclnn row, as the trial takes it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from farm.devices.npu import Npu
from farm.errors import FarmError, Unsupported
from farm.execution import memory
from farm.execution.apis.names import resolve
from farm.execution.context import Context
from farm.execution.counting import count
from farm.execution.variation import Variation
from farm.execution.workload import Call, Criteria, Goldens, Workload
from farm.formats.ttk import aclnn_rows, npu_modes, specs, tolerances
from farm.formats.ttk.arguments import Arguments
from farm.formats.ttk.binding import bind
from farm.formats.ttk.call import TtkCall
from farm.formats.ttk.case import ACLNN_PROVIDER, TtkCase
from farm.formats.ttk.data import TtkData, TtkGoldens
from farm.formats.ttk.inputs import viewed
from farm.formats.ttk.values import torch_dtype
from farm.peaks import Cost
from farm.precision.rule import Rule
from farm.providers.aclnn import Aclnn
from farm.providers.buffers import OutputLayout
from farm.tensors.draws import Draws
from farm.tensors.dtypes import total_bytes

_EAGER = ("torch", "torch-npu")


class TtkWorkload(Workload):
    case: TtkCase

    def __init__(self, case: TtkCase, context: Context) -> None:
        super().__init__(case, context)
        settings, device = context.settings, context.device
        if case.calls_aclnn:
            provider = context.provider(ACLNN_PROVIDER)
            assert isinstance(provider, Aclnn)
            stream = Draws(settings.seed, case.case_id)
            binding = aclnn_rows.bind(provider.prototype(case.op), case, stream)
        else:
            specs.find(case, context.plugins)  # Its plugin may be what defines the API.
            binding = bind(resolve(case.op, device.kind, settings.allow_packages), case)
        self._data = TtkData(case, binding, context)
        self.needs_other_inputs = binding.api.backward
        spec = self._data.spec
        if case.files:
            raise Unsupported("only TTK itself reads manual binaries")
        if hooks := spec.unused_hooks:
            raise Unsupported(f"the farm does not call a spec's {', '.join(hooks)}")
        self._check_fits()
        if isinstance(device, Npu) and not case.calls_aclnn:
            npu_modes.apply(case, device)
        if not spec.members:  # A spec's functions may take attributes of their own.
            binding.check_spelling()
        others_may_use_them = spec.members or case.golden_api or settings.provider not in _EAGER
        if binding.withheld and not others_may_use_them:
            withheld = ", ".join(binding.withheld)
            self.notes.append(f"{case.op} has no parameter {withheld}: not passed")

    @property
    def inputs(self) -> Sequence[Tensor]:
        buffers = [buffer for slot in self._data.buffers for buffer in slot if buffer is not None]
        return list(map(viewed, buffers, self.case.operands))

    def call(self, provider: str) -> Call:
        return TtkCall(provider, self._data)

    def goldens(self) -> Goldens | None:
        case = self.case
        if case.golden_api == "disable" or self._data.binding.api.leaves_values_undefined:
            return None
        # As in TTK, `mixed` promotes only where the row declares its outputs.
        outputs = [each for slot in case.output_slots for each in case.slots[slot].operands if each]
        methods = {
            self._rule(0, torch_dtype(each.dtype)).method for each in outputs or case.operands
        }
        implied = "cross_check" in methods or (bool(outputs) and "mixed" in methods)
        asked = self.context.settings.golden_mode == "Promote"
        goldens = self._data.expected(promote=asked or implied)
        return self._as_declared(goldens) if case.calls_aclnn else goldens

    def _as_declared(self, goldens: TtkGoldens) -> TtkGoldens:
        """An aclnn row declares its outputs' dtypes, and their shapes unless the data decides."""
        slots = (self.case.slots[slot] for slot in self._data.binding.results)
        outputs = [each for slot in slots for each in slot.operands if each]
        if len(outputs) != len(goldens.tensors):
            counts = f"{len(goldens.tensors)} tensors, and the row has {len(outputs)} outputs"
            raise FarmError(f"the golden gives {counts}")
        tensors = [
            golden.reshape(each.shape) if golden.numel() == math.prod(each.shape) else golden
            for golden, each in zip(goldens.tensors, outputs, strict=True)
        ]
        return replace(goldens, tensors=tensors, dtypes=[torch_dtype(o.dtype) for o in outputs])

    def criteria(self, outputs: Sequence[Tensor], goldens: Goldens) -> Criteria:
        assert isinstance(goldens, TtkGoldens)
        dtypes = goldens.dtypes or self._data.acceptable(outputs, goldens.tensors)
        rules = [self._rule(index, dtype) for index, dtype in enumerate(dtypes)]
        return Criteria(goldens.tensors, rules, dtypes)

    def vary(self, variation: Variation) -> bool:
        self._data.varied.variation = variation
        return True

    def output_layout(self, goldens: Goldens) -> Sequence[OutputLayout] | None:
        """Updated inputs follow the outputs among the goldens. Gradients cannot be asked for."""
        assert isinstance(goldens, TtkGoldens)
        binding, case = self._data.binding, self.case
        if binding.api.backward:
            return None
        results = binding.results or (() if binding.overload.returns else binding.written)
        updated = [case.slots[slot] for slot in case.inplace_slots if slot not in results]
        asked = len(goldens.tensors) - sum(bool(x) for slot in updated for x in slot.operands)
        stated = (torch_dtype(each.dtype) for each in reversed(case.operands))
        own = next((dtype for dtype in stated if dtype.is_floating_point), None)
        dtypes = goldens.dtypes or [
            own if own and each.is_floating_point() else each.dtype for each in goldens.tensors
        ]
        return list(map(OutputLayout, (each.shape for each in goldens.tensors[:asked]), dtypes))

    def cost(self, outputs: Sequence[Tensor]) -> Cost:
        """Calls the API on tensors that have no values. Many APIs refuse those."""
        binding = self._data.binding
        with suppress(Exception):
            arguments = Arguments(
                self.case,
                binding,
                self._data.buffers,
                lambda buffer, _: torch.empty_like(buffer, device="meta"),
                lambda _, output: torch.empty_like(output),
            )
            placed = [each for slot in arguments.buffers for each in slot if each is not None]
            return count(arguments.of_api(binding.api.function, "meta"), placed)
        read = (slot for index, slot in enumerate(self.case.slots) if index not in binding.results)
        operands = [each for slot in read for each in slot.operands if each]
        sizes = (
            min(math.prod(x.shape), x.elements) * torch_dtype(x.dtype).itemsize for x in operands
        )
        return Cost(sum(sizes) + total_bytes(*outputs))

    def _rule(self, output: int, dtype: torch.dtype) -> Rule:
        return tolerances.rule(self.case, output, dtype, self._data.spec, self.context.settings)

    def _check_fits(self) -> None:
        counts = [max(each.elements, math.prod(each.shape)) for each in self.case.operands]
        sizes = [torch_dtype(each.dtype).itemsize for each in self.case.operands]
        memory.check_fits(
            self.context.device,
            elements=sum(counts),
            nbytes=sum(count * size for count, size in zip(counts, sizes, strict=True)),
            working_bytes=32 * max(counts, default=0),  # Values are drawn in float64.
        )
