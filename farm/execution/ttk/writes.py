"""Memory that an operator changed though it had no business to."""

from collections.abc import Collection

import torch
from torch import Tensor

from farm.cases.ttk.case import Operand
from farm.devices.base import Device
from farm.execution.ttk.binding import Tensors
from farm.execution.ttk.calls import Call
from farm.execution.ttk.inputs import viewed
from farm.tensors.dtypes import raw_bytes, same_bits


def stray(call: Call, originals: Tensors, untouched: Collection[int], device: Device) -> str | None:
    """`untouched` are the slots that must not change at all."""
    for index, slot in enumerate(call.case.slots):
        for operand, before, after in zip(
            slot.operands, originals[index], call.buffers[index], strict=True
        ):
            if operand is None or before is None or after is None:
                continue
            if index in untouched:
                if not same_bits(before, device.fetch(after)):
                    return f"the operator wrote to input {index}"
            elif operand.view and _changed_outside(operand, before, device.fetch(after)):
                return f"the operator wrote outside the view of slot {index}"
    return None


def _changed_outside(operand: Operand, before: Tensor, after: Tensor) -> bool:
    changed = (raw_bytes(before) != raw_bytes(after)).view(-1, before.itemsize).any(1)
    viewed(changed, operand).fill_(False)
    return bool(torch.any(changed))
