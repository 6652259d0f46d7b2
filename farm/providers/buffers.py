"""The device memory that the farm hands to a kernel, with guard bytes around each tensor."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from farm.cases.specs import MemoryFormat, TensorSpec
from farm.devices.base import Device
from farm.errors import Unsupported
from farm.tensors.dtypes import raw_bytes, same_bits, torch_dtype

POISON = 0xFF
"""A float made of this byte is NaN, and a signed integer is -1."""

_GUARD = 512
"""The guard's size in bytes.

It is a multiple of every allocator's alignment, so a tensor is aligned as usual.
"""
_MARKS = range(0xE1, 0xF8)
"""Each buffer's guards have their own byte, so that copying one guard over another shows.

Floats made of these are large and finite: a kernel may read past an end and mask the values.
"""


class OutputLayout(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype
    format: MemoryFormat | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Buffers:
    """The tensors of one call. Under one name, the address and the object stay the same.

    A kernel that remembers its answer by either of them is therefore found out.
    """

    def __init__(self, device: Device) -> None:
        self.layout: Sequence[OutputLayout] | None = None
        """The outputs that the kernel gets if it asks for them."""
        self.zeros_are_promised = False
        """The library's contract lets a kernel rely on outputs that start as zeros."""
        self.blank = POISON
        """The byte that outputs start with."""
        self._device = device
        self._blocks: dict[str, _Block] = {}
        self._inputs: dict[str, tuple[Tensor, Tensor]] = {}
        self._implied_layout: Sequence[OutputLayout] | None = None
        self._outputs: list[Tensor] | None = None

    def put(
        self,
        name: str,
        tensor: Tensor,
        memory_format: MemoryFormat | None = None,
        *,
        guarded: bool = True,
    ) -> Tensor:
        """Copies a host tensor to the device. `name` is for messages, as in `input 0`."""
        self._inputs.pop(name, None)  # Frees an unguarded copy before the next is made.
        placed = self._placed(name, tensor, memory_format, guarded)
        self._inputs[name] = (tensor, placed)
        return placed

    def _placed(
        self, name: str, tensor: Tensor, memory_format: MemoryFormat | None, guarded: bool = True
    ) -> Tensor:
        block = self._blocks.get(name)
        if block is None or not block.is_like(tensor):
            self._blocks.pop(name, None)
            owned = self._device.owned_bytes(tensor, memory_format)
            if not (guarded and owned and tensor.is_contiguous()):
                return self._device.put(tensor, memory_format)
            kind = _HostBlock if self._device.kind == "cpu" else _CardBlock
            mark = _MARKS[len(self._blocks) % len(_MARKS)]
            block = self._blocks[name] = kind(self._device, tensor, owned, mark)
        block.write(raw_bytes(tensor).numpy())
        return block.tensor

    def outputs(self) -> list[Tensor]:
        """Returns the buffers that the kernel must fill. They are made on first use."""
        if self._outputs is None:
            layout = self._implied_layout if self.layout is None else self.layout
            if layout is None:
                raise Unsupported("the kernel asks for `outputs`, but their shapes are not known")
            self._outputs = [
                self._placed(f"output {index}", _filled(each, self.blank), each.format)
                for index, each in enumerate(layout)
            ]
        return list(self._outputs)

    def blank_outputs(self, layout: Sequence[OutputLayout] | None) -> None:
        """Wipes what the last execution wrote. The `layout` serves if the call has set none."""
        self._implied_layout = layout
        if self._outputs is not None:
            self._outputs = None
            self.outputs()

    def overrun(self) -> str | None:
        """Describes the first write to a guard."""
        for name, block in self._blocks.items():
            for side, guard in zip(
                ("past the end", "before the start"), block.guards(), strict=False
            ):
                if guard.tobytes() != block.intact:
                    return f"the operator wrote {side} of {name}"
        return None

    def input_under(self, result: Tensor) -> str | None:
        """Names the input whose memory a result shares."""
        inputs = self._inputs.items()
        return next((name for name, (_, x) in inputs if shares_memory(result, x)), None)

    def inputs_changed(self) -> bool:
        """If the inputs were not placed here, it must be assumed that they have."""
        fetch, pairs = self._device.fetch, self._inputs.values()
        return not (pairs and all(same_bits(before, fetch(after)) for before, after in pairs))


def layout_of(specs: Sequence[TensorSpec], *, with_formats: bool) -> list[OutputLayout]:
    return [
        OutputLayout(spec.shape, torch_dtype(spec.dtype), spec.format if with_formats else None)
        for spec in specs
    ]


def shares_memory(left: Tensor, right: Tensor) -> bool:
    if not (left.numel() and right.numel() and left.layout is right.layout is torch.strided):
        return False
    if left.is_cpu and right.is_cpu:  # NumPy can put a second storage over the same bytes.
        storage = right.untyped_storage()
        return 0 <= left.data_ptr() - storage.data_ptr() < storage.nbytes()
    bases = [tensor if tensor._base is None else tensor._base for tensor in (left, right)]
    return bases[0] is bases[1] or bool(torch._C._is_alias_of(left, right))  # type: ignore[attr-defined]


def _filled(layout: OutputLayout, byte: int) -> Tensor:
    """It is filled as bytes, since torch cannot fill every dtype."""
    tensor = torch.empty(layout.shape, dtype=layout.dtype, device="cpu")
    raw_bytes(tensor).fill_(byte)
    return tensor


class _Block(ABC):
    """One allocation that holds a tensor and its guards."""

    tensor: Tensor

    def __init__(self, device: Device, like: Tensor, owned: int, mark: int) -> None:
        self.intact = bytes([mark]) * _GUARD
        self._device, self._owned, self._mark = device, owned, mark
        self.tensor = self._allocate(like)
        self._strides = self.tensor.stride()

    def is_like(self, other: Tensor) -> bool:
        """An in-place operator such as `t_` may have changed the tensor's shape or strides."""
        ours = self.tensor
        return (ours.shape, ours.dtype, ours.stride()) == (other.shape, other.dtype, self._strides)

    @abstractmethod
    def _allocate(self, like: Tensor) -> Tensor: ...

    @abstractmethod
    def write(self, data: np.ndarray) -> None:
        """Sets the tensor's bytes."""

    @abstractmethod
    def guards(self) -> Sequence[np.ndarray]:
        """Returns the bytes after the tensor, and then those before it if it has any."""


class _HostBlock(_Block):
    """The tensor has a storage of its own inside the block, so its storage offset is 0."""

    def _allocate(self, like: Tensor) -> Tensor:
        self._bytes = torch.empty(self._owned + 2 * _GUARD, dtype=torch.uint8, device="cpu").numpy()
        self._bytes[:_GUARD] = self._bytes[-_GUARD:] = self._mark
        flat = torch.frombuffer(self._bytes, dtype=like.dtype, count=like.numel(), offset=_GUARD)
        self._address = flat.data_ptr()
        return flat.view(like.shape).detach()

    def is_like(self, other: Tensor) -> bool:
        return self.tensor.data_ptr() == self._address and super().is_like(other)

    def write(self, data: np.ndarray) -> None:
        self._bytes[_GUARD:-_GUARD] = data

    def guards(self) -> Sequence[np.ndarray]:
        return self._bytes[-_GUARD:], self._bytes[:_GUARD]


class _CardBlock(_Block):
    """It has no guard in front, since a storage offset changes what `as_strided` reads."""

    def _allocate(self, like: Tensor) -> Tensor:
        count = (self._owned + _GUARD) // like.itemsize
        # A copy of bools may turn every guard byte into 1.
        carrier = torch.uint8 if like.dtype == torch.bool else like.dtype
        self._whole = torch.empty(count, dtype=carrier, device=self._device.name)
        used = self._whole[: like.numel()]
        return (used if carrier == like.dtype else used.view(like.dtype)).view(like.shape)

    def write(self, data: np.ndarray) -> None:
        padded = np.empty(self._owned + _GUARD, np.uint8)
        padded[: data.size], padded[data.size :] = data, self._mark
        self._whole.data.copy_(torch.from_numpy(padded).view(self._whole.dtype))

    def guards(self) -> Sequence[np.ndarray]:
        guard = self._whole[self._owned // self._whole.itemsize :]
        return [raw_bytes(self._device.fetch(guard)).numpy()]
