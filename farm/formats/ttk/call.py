"""One provider's call on one TTK row."""

from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch import Tensor

from farm.cases.specs import MemoryFormat
from farm.errors import Unsupported, describe
from farm.execution import guards, process_state
from farm.execution.workload import Call
from farm.formats.ttk.arguments import Arguments
from farm.formats.ttk.case import Operand
from farm.formats.ttk.data import TtkData
from farm.formats.ttk.inputs import viewed
from farm.providers.aclnn.kernel import AclnnKernel
from farm.providers.base import Kernel, KernelRequest
from farm.providers.buffers import Buffers
from farm.tensors.dtypes import raw_bytes, same_bits
from farm.tensors.results import flattened


class TtkCall(Call):
    _arguments: Arguments

    def __init__(self, provider: str, data: TtkData) -> None:
        self._data = data
        self._device = data.context.device
        self._function = process_state.as_users_see(data.binding.api.function)
        self._template = _Template(self._function)
        self.buffers: Buffers = Buffers(self._device)
        self._torch_kernel: Kernel = self._template.call
        described = data.binding.described
        request = KernelRequest(
            data.case.op,
            data.case.attributes,
            None if described else self._torch_kernel,
            buffers=self.buffers,
            described=described,
        )
        self._provider = provider
        self._kernel = data.context.provider(provider).kernel(request)

    def stage(self) -> None:
        data, device = self._data, self._device.name
        places = (
            (slot, f"input {slot}" + (f"[{place}]" if each.is_list else ""))
            for slot, each in enumerate(data.case.slots)
            for place, operand in enumerate(each.operands)
            if operand
        )
        self._arguments = Arguments(
            data.case,
            data.binding,
            data.buffers,
            lambda buffer, operand: self._place(*next(places), buffer, operand),
            data.gradient,
        )
        if self._kernel is self._torch_kernel:  # Its arguments are then prepared before timing.
            self._work = self._arguments.of_api(self._function, device)
        else:
            self._template.fill(self._arguments, device)
            self._work = self._arguments.of_kernel(self._kernel)
        data.seed()

    def execute(self) -> list[Tensor]:
        try:
            results = self._work()
        except NotImplementedError as error:
            lack = f"{self._provider} lacks this on the {self._device.kind}"
            raise Unsupported(f"{lack}: {describe(error)}") from error
        return [each if each.layout is torch.strided else each.to_dense() for each in results]

    def workspace_bytes(self) -> int:
        return self._kernel.workspace_bytes if isinstance(self._kernel, AclnnKernel) else 0

    def missed_update(self) -> str | None:
        for index in self._data.effects.updated:
            pairs = self._buffers([index])
            if all(same_bits(before, self._device.fetch(after)) for *_, before, after in pairs):
                return f"the operator must update input {index} in place, and left it unchanged"
        return None

    def stray_write(self) -> str | None:
        untouched = self._data.effects.untouched
        protected = [(i, before, after) for i, _, before, after in self._buffers(untouched)]
        if change := guards.changed_input(self._device, protected):
            return change
        others = set(range(len(self._data.case.slots))) - untouched
        for index, operand, before, after in self._buffers(others):
            if operand.view and _changed_outside(operand, before, self._device.fetch(after)):
                return f"the operator wrote outside the view of slot {index}"
        return None

    def _buffers(self, slots: Collection[int]) -> Iterator[tuple[int, Operand, Tensor, Tensor]]:
        for index in sorted(slots):
            operands = self._data.case.slots[index].operands
            for operand, before, after in zip(
                operands, self._data.buffers[index], self._arguments.buffers[index], strict=True
            ):
                if operand and before is not None and after is not None:
                    yield index, operand, before, after

    def _place(self, slot: int, name: str, buffer: Tensor, operand: Operand) -> Tensor:
        memory_format = MemoryFormat.__members__.get(operand.format)
        # An API call keeps the tag that torch_npu gives a plain tensor, as a user's call does.
        plain = memory_format in (MemoryFormat.ND, MemoryFormat.NCHW) or self._data.case.calls_aclnn
        # A tensor between guards cannot grow, and torch's CPU kernels may grow `out` for a while.
        binding = self._data.binding
        is_torchs = self._kernel is self._torch_kernel and self._device.kind == "cpu"
        may_grow = (
            slot in self._data.effects.resized
            or "resize" in binding.api.name
            or (is_torchs and slot in binding.results and bool(binding.overload.outs))
        )
        return self.buffers.put(
            name, buffer, None if plain else memory_format, guarded=not may_grow
        )


class _Template:
    """The API as a kernel that takes its input tensors by position."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def fill(self, arguments: Arguments, device: str) -> None:
        places = {id(tensor): place for place, tensor in enumerate(arguments.inputs)}

        def marked(value: Any) -> tuple[int | list[int] | None, Any]:
            if isinstance(value, list) and value and all(id(item) in places for item in value):
                return [places[id(item)] for item in value], None
            return (places[id(value)], None) if id(value) in places else (None, value)

        args, kwargs = arguments.binding.arguments(arguments.tensors, device)
        self._args = [marked(value) for value in args]
        self._kwargs = {name: marked(value) for name, value in kwargs.items()}
        self._writes_results = bool(arguments.results)

    def call(self, *inputs: Tensor) -> list[Tensor]:
        def given(place: int | list[int] | None, value: Any) -> Any:
            if isinstance(place, list):
                return [inputs[each] for each in place]
            return value if place is None else inputs[place]

        returned = self._function(
            *[given(*each) for each in self._args],
            **{name: given(*each) for name, each in self._kwargs.items()},
        )
        return [] if self._writes_results else flattened(returned)


def _changed_outside(operand: Operand, before: Tensor, after: Tensor) -> bool:
    changed = (raw_bytes(before) != raw_bytes(after)).view(-1, before.itemsize).any(1)
    viewed(changed, operand).fill_(False)
    return bool(torch.any(changed))
