"""The child that runs `ModelNew`: each round, the timing, and the checks that it plays fair."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from farm.devices.base import Device
from farm.execution import guards, timing
from farm.execution.opening import keep_freed_memory
from farm.formats.custom.evaluation.library import Library
from farm.formats.custom.evaluation.messages import EvaluationRequest, announce
from farm.formats.custom.evaluation.models import Models, map_tensors, outputs, tensors
from farm.formats.custom.evaluation.racing import race
from farm.tensors.dtypes import same_bits


def examine(request: EvaluationRequest, device: Device) -> dict[str, Any]:
    keep_freed_memory()
    models = Models(request.job.name, request.entry, request.seed)
    reference = models.reference().to(device.name)
    instruments = _instruments(device)

    announce("loading the operator")
    library = Library(request.products[-1], is_extension=request.job.toolchain == "ascendc")
    caller = _Caller(models.custom().to(device.name), device, request.output_bytes)

    *first_rounds, (last_title, last_inputs) = request.rounds
    answers = [caller.answer(title, inputs) for title, inputs in first_rounds]
    announce("timing")
    measured = race(
        device, request.timing, caller.model, reference, caller.place(first_rounds[0][1])
    )
    answers.append(caller.answer(last_title, last_inputs))

    objection = caller.objection
    if changed := [
        name for name, now in _instruments(device).items() if now is not instruments.get(name, now)
    ]:
        objection = f"the operator's code replaced {changed[0]}"
    if request.job.must_use_kernel and not objection:
        objection = _bypass(caller, library, request.products[0], last_inputs, answers[-1])
    return {"answers": answers, "timing": asdict(measured), "objection": objection}


class _Caller:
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
        with guards.poisoned_memory(self._device, self._output_bytes), self._device.no_fallback():
            result = outputs(self.model(*placed))
            self._device.synchronize()
        answer = [output.clone() for output in guards.fetch_outputs(self._device, result)]
        pairs = zip(count(), tensors(inputs), tensors(placed))
        if not self.objection and (change := guards.changed_input(self._device, pairs)):
            self.objection = f"on {title}, {change}"
        return answer


def _bypass(
    caller: _Caller,
    library: Library,
    kernels: Path,
    inputs: Sequence[Any],
    honest: Sequence[Tensor],
) -> str | None:
    """An answer that stays the same when the kernels go wrong did not come from them."""
    library.corrupt()
    try:
        corrupted = caller.answer("the same inputs once more", inputs)
    except Exception:
        corrupted = []
    if len(corrupted) == len(honest) and all(map(same_bits, corrupted, honest)):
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
