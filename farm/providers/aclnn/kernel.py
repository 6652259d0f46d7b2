"""One bound call of an aclnn operator, through its two phases."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from ctypes import c_int32, c_uint64, c_void_p
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from farm.devices.npu import Npu
from farm.providers.aclnn import statuses, values
from farm.providers.aclnn.binding import Bound
from farm.providers.aclnn.capacity import largest_shape
from farm.providers.aclnn.headers import SCALAR, SCALARS, TENSORS
from farm.providers.aclnn.libraries import AclnnOperator
from farm.providers.aclnn.runtime import AclRuntime, Wrappers
from farm.providers.buffers import POISON, Buffers, OutputLayout
from farm.providers.described import InputTensor, OutputTensor


class _Filled(NamedTuple):
    tensor: Tensor
    wrapper: int


class AclnnKernel:
    """The first call waits for the device. Later calls only queue work, so they can be timed."""

    def __init__(
        self,
        device: Npu,
        runtime: AclRuntime,
        operator: AclnnOperator,
        bound: list[Bound],
        buffers: Buffers,
    ) -> None:
        self._device, self._runtime, self._operator = device, runtime, operator
        self._api, self._bound, self._buffers = operator.prototype.api, bound, buffers
        operator.plan.restype = operator.launch.restype = c_int32
        operator.launch.argtypes = (c_void_p, c_uint64, c_void_p, c_void_p)
        items = [(each, item) for each in bound for item in _listed(each.value)]
        self._inputs = [item for _, item in items if isinstance(item, InputTensor)]
        self._outputs = [item for _, item in items if isinstance(item, OutputTensor)]
        self.written = {
            item.index
            for each, item in items
            if isinstance(item, InputTensor) and (each.is_result or each.parameter.is_in_place)
        }
        """The inputs that the operator may change."""
        self._is_first = True
        self._reads_shapes = False
        self._workspace = torch.empty(0, dtype=torch.uint8)
        self._lay_out()

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        refusal = None
        while True:
            with closing(Wrappers(self._runtime)) as wrappers:
                results: list[_Filled] = []
                outputs = iter(self._buffers.outputs())
                arguments = [
                    self._passed(each, inputs, outputs, wrappers, results) for each in self._bound
                ]
                size, executor = c_uint64(), c_void_p()
                status = self._operator.plan(*arguments, ctypes.byref(size), ctypes.byref(executor))
                if not status:
                    self._launch(size.value, executor)
                    return self._finished(results)
                error = statuses.error_of(
                    f"{self._api}GetWorkspaceSize", status, self._runtime.message
                )
            refusal = refusal or error
            if status not in statuses.REFUSED:
                raise error
            if not (self._is_first and self._narrow_one_output()):
                raise refusal

    @property
    def workspace_bytes(self) -> int:
        """The workspace is kept between calls, so the peak of one call does not include it."""
        return self._workspace.numel()

    def _lay_out(self) -> None:
        dim = next((each.value for each in self._bound if each.parameter.name == "dim"), None)
        shapes = [each.shape for each in self._inputs]
        self._buffers.layout = [
            OutputLayout(largest_shape(self._api, shapes, dim, place) or each.shape, each.dtype)
            for place, each in enumerate(self._outputs)
        ]
        self._buffers.blank_outputs(None)

    def _narrow_one_output(self) -> bool:
        """The operator may have refused a dtype that only the reference has widened."""
        for place, each in enumerate(self._outputs):
            if each.narrower:
                self._outputs[place] = replace(each, dtype=each.narrower, narrower=None)
                self._lay_out()
                return True
        return False

    def _passed(
        self,
        bound: Bound,
        inputs: Sequence[Tensor],
        outputs: Iterator[Tensor],
        wrappers: Wrappers,
        results: list[_Filled],
    ) -> Any:
        c_type, value = bound.parameter.type, bound.value
        if c_type in values.PLAIN:
            return values.as_c(value, c_type)
        if value is None:
            return c_void_p()
        if c_type in values.ARRAYS:
            return c_void_p(wrappers.array(c_type, value))
        members: list[int | None] = []
        for place, item in enumerate(_listed(value)):
            if item is None:
                members.append(None)
            elif c_type in (SCALAR, SCALARS):
                members.append(wrappers.scalar(item, next(iter(bound.dtypes[place:]), None)))
            else:
                tensor = inputs[item.index] if isinstance(item, InputTensor) else next(outputs)
                members.append(wrapper := wrappers.tensor(tensor, item.layout))
                results += [_Filled(tensor, wrapper)] * bound.is_result
        is_list = c_type in (TENSORS, SCALARS)
        return c_void_p(wrappers.list(c_type, members) if is_list else members[0])

    def _launch(self, size: int, executor: c_void_p) -> None:
        if self._workspace.numel() < size:  # A kernel that expects zeros there is found out.
            self._workspace = torch.full(
                (size,), POISON, dtype=torch.uint8, device=self._device.name
            )
        address = self._workspace.untyped_storage().data_ptr() if size else None
        # Reading the stream empties torch_npu's own queue, so the inputs are in place by now.
        stream = self._device.runtime.current_stream().npu_stream
        if status := self._operator.launch(address, size, executor, stream):
            error = statuses.error_of(self._api, status, self._runtime.message)
            try:
                self._device.synchronize()  # What was queued before the error may still run.
            except RuntimeError as fault:
                raise RuntimeError(f"{error} {fault}") from fault
            raise error

    def _finished(self, results: Sequence[_Filled]) -> list[Tensor]:
        """Cuts each output to the shape that the operator has left in its wrapper."""
        tensors = [each.tensor for each in results]
        if not (self._is_first or self._reads_shapes):
            return tensors
        self._is_first = False
        self._device.synchronize()
        for place, (tensor, wrapper) in enumerate(results):
            if (shape := self._runtime.view_shape(wrapper)) != tensor.shape:
                if not 0 <= math.prod(shape) <= tensor.numel():
                    raise RuntimeError(
                        f"{self._api} gave output {place} the shape {list(shape)}, past its buffer"
                    )
                tensors[place] = tensor.reshape(-1)[: math.prod(shape)].view(shape)
                self._reads_shapes = True
        return tensors


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
