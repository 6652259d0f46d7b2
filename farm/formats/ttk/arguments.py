"""The copies of a row's tensors that one execution works on."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from farm.formats.ttk.binding import Binding, FromSlots, Tensors
from farm.formats.ttk.case import Operand, TtkCase
from farm.formats.ttk.inputs import viewed
from farm.providers.base import Kernel
from farm.tensors.results import flattened

Place = Callable[[Tensor, Operand], Tensor]
"""Copies a buffer to where the call is made."""
Gradient = Callable[[int, Tensor], Tensor]
"""Gives the gradient that comes in for an output, from the output's number and the output."""


class Arguments:
    def __init__(
        self, case: TtkCase, binding: Binding, buffers: Tensors, place: Place, gradient: Gradient
    ) -> None:
        self._gradient = gradient
        self.case = case
        self.binding = binding
        self.buffers: list[list[Tensor | None]] = []
        self.tensors: list[list[Tensor | None]] = []
        for slot, originals in zip(case.slots, buffers, strict=True):
            placed = [
                (None, None)
                if each is None or buffer is None
                else _placed(place(buffer, each), each)
                for each, buffer in zip(slot.operands, originals, strict=True)
            ]
            self.buffers.append([buffer for buffer, _ in placed])
            self.tensors.append([tensor for _, tensor in placed])
        # An API that returns nothing, as `_foreach_add_` does, is judged by what it writes.
        results = binding.results or (() if binding.overload.returns else binding.written)
        self.results = self._of_slots(results)
        self._mutated = self._of_slots([s for s in case.inplace_slots if s not in results])
        self._leaves = [tensor for tensor in self.inputs if tensor.is_floating_point()]
        for leaf in self._leaves if binding.api.backward else ():
            leaf.requires_grad_()

    @property
    def inputs(self) -> list[Tensor]:
        """Returns every tensor that is passed, except as `out`."""
        passed = (each for each in self.binding.given.values() if isinstance(each, FromSlots))
        return self._of_slots([slot for each in passed for slot in each.slots])

    def of_api(self, function: Callable[..., Any], device: str) -> Callable[[], list[Tensor]]:
        """Prepares the API's arguments. The work returns the tensors that are compared."""
        args, kwargs = self.binding.arguments(self.tensors, device)

        def work() -> list[Tensor]:
            returned = function(*args, **kwargs)
            return self._with_gradients(self.results or flattened(returned)) + self._mutated

        return work

    def of_kernel(self, kernel: Kernel) -> Callable[[], list[Tensor]]:
        """A kernel may return its outputs even where the row has slots for them."""
        inputs = self.inputs

        def work() -> list[Tensor]:
            returned = kernel(*inputs)
            return self._with_gradients(flattened(returned) or self.results) + self._mutated

        return work

    def _with_gradients(self, outputs: list[Tensor]) -> list[Tensor]:
        roots = (
            [each for each in outputs if each.requires_grad] if self.binding.api.backward else []
        )
        if not roots:
            return outputs
        seeds = [self._gradient(index, root) for index, root in enumerate(roots)]
        return outputs + flattened(
            torch.autograd.grad(roots, self._leaves, seeds, allow_unused=True)
        )

    def _of_slots(self, slots: Sequence[int]) -> list[Tensor]:
        return [tensor for slot in slots for tensor in self.tensors[slot] if tensor is not None]


def _placed(buffer: Tensor, operand: Operand) -> tuple[Tensor, Tensor]:
    return buffer, viewed(buffer, operand)
