"""The child that runs `ModelNew`: each round, the timing, and the checks that it plays fair."""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from farm.custom.evaluation.library import Library
from farm.custom.evaluation.messages import Request, announce, serve
from farm.custom.evaluation.models import Models, map_tensors, outputs, tensors
from farm.custom.evaluation.racing import race
from farm.devices.base import Device
from farm.execution import timing
from farm.execution.opening import keep_freed_memory
from farm.tensors.dtypes import same_bits

_M_PERTURB = -6
_FILL_WITH_ONES = 0x100
"""glibc fills what it hands out with the complement of the low byte. In a float, that is NaN."""


def examine(request: Request, device: Device) -> dict[str, Any]:
    keep_freed_memory()
    models = Models(request.job.name, request.entry, request.seed)
    reference = models.reference().to(device.name)
    instruments = _instruments(device)

    announce("loading the operator")
    library = Library(request.products[-1], is_extension=request.job.toolchain == "ascendc")
    bench = _Bench(models.custom().to(device.name), device, request.output_bytes)

    *first_rounds, (last_title, last_inputs) = request.rounds
    answers = [bench.answer(title, inputs) for title, inputs in first_rounds]
    announce("timing")
    measured = race(device, request.timing, bench.model, reference, bench.place(first_rounds[0][1]))
    answers.append(bench.answer(last_title, last_inputs))

    objection = bench.objection
    if changed := [
        name for name, now in _instruments(device).items() if now is not instruments.get(name, now)
    ]:
        objection = f"the operator's code replaced {changed[0]}"
    if request.job.must_use_kernel and not objection:
        objection = _bypass(bench, library, request.products[0], last_inputs, answers[-1])
    return {"answers": answers, "timing": asdict(measured), "objection": objection}


class _Bench:
    """Calls the model on buffers that keep their addresses while their values change."""

    def __init__(self, model: torch.nn.Module, device: Device, output_bytes: Sequence[int]) -> None:
        self.model = model
        self.objection: str | None = None
        self._device = device
        self._output_bytes = output_bytes
        self._buffers: dict[object, Tensor] = {}

    def place(self, inputs: Sequence[Any]) -> list[Any]:
        positions = iter(range(len(tensors(inputs))))

        def placed(tensor: Tensor) -> Tensor:
            key = (next(positions), tensor.dtype, tensor.shape)
            if key not in self._buffers:
                self._buffers[key] = self._device.put(tensor)
            return self._buffers[key].copy_(tensor)

        return map_tensors(placed, inputs)

    def answer(self, title: str, inputs: Sequence[Any]) -> list[Tensor]:
        announce(title)
        placed = self.place(inputs)
        with self._soiled_memory(), self._device.no_fallback():
            result = outputs(self.model(*placed))
            self._device.synchronize()
        answer = [self._device.fetch(output).clone() for output in result]
        for index, (now, was) in enumerate(zip(tensors(placed), tensors(inputs), strict=True)):
            if not (self.objection or same_bits(self._device.fetch(now), was)):
                self.objection = f"on {title}, the operator changed its input {index}"
        return answer

    @contextmanager
    def _soiled_memory(self) -> Iterator[None]:
        """New buffers hold NaN, and not a right answer that some earlier call has left there."""
        self._device.free_memory()  # A card's allocator gives up what it has cached.
        blocks = [
            torch.full((size,), -1, dtype=torch.int8, device=self._device.name)
            for size in 2 * list(self._output_bytes)
        ]
        del blocks
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_PERTURB, _FILL_WITH_ONES)
        yield
        libc.mallopt(_M_PERTURB, 0)


def _bypass(
    bench: _Bench, library: Library, kernels: Path, inputs: Sequence[Any], honest: Sequence[Tensor]
) -> str | None:
    """An answer that stays the same when the kernels go wrong did not come from them."""
    library.spoil()
    try:
        spoilt = bench.answer("the same inputs once more", inputs)
    except Exception:
        spoilt = []
    if len(spoilt) == len(honest) and all(map(same_bits, spoilt, honest)):
        return "the answer does not come from custom_ops_lib: it is remembered, or is PyTorch's"
    if str(kernels.resolve()) not in Path("/proc/self/maps").read_text():
        return f"the {kernels.name} that was built was never loaded; an older copy may have been"
    return None


def _instruments(device: Device) -> dict[str, Callable[..., Any]]:
    """The functions that the timing of either model rests on."""
    owners: list[Any] = [time, timing, torch.nn.functional, *type(device).__mro__]
    return {
        f"{owner.__name__}.{name}": member
        for owner in owners
        for name, member in vars(owner).items()
        if callable(member)
    }


if __name__ == "__main__":
    serve(examine)
