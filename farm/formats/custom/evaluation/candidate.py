"""The child that runs `ModelNew`: each round, the timing, and the checks against cheating."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from farm.devices.base import Device
from farm.execution import guards
from farm.execution.opening import keep_freed_memory
from farm.formats.custom.evaluation.library import Library
from farm.formats.custom.evaluation.messages import EvaluationRequest, announce
from farm.formats.custom.evaluation.models import Models, map_tensors, outputs, tensors
from farm.formats.custom.evaluation.racing import race
from farm.providers.buffers import Buffers
from farm.tensors.dtypes import same_bits


def examine(request: EvaluationRequest, device: Device) -> dict[str, Any]:
    keep_freed_memory()
    models = Models(request.job.name, request.entry, request.seed)
    reference = models.reference().to(device.name)
    instruments = guards.instruments(device, torch.nn.functional)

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

    now = guards.instruments(device, torch.nn.functional)
    objection = guards.replaced_instrument(instruments, now) or caller.objection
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
        self._buffers: defaultdict[object, Buffers] = defaultdict(lambda: Buffers(device))

    def place(self, inputs: Sequence[Any]) -> list[Any]:
        buffers, positions = self._buffers_for(inputs), count()
        return map_tensors(lambda tensor: buffers.put(f"input {next(positions)}", tensor), inputs)

    def _buffers_for(self, inputs: Sequence[Any]) -> Buffers:
        return self._buffers[tuple(tensor.shape for tensor in tensors(inputs))]

    def answer(self, title: str, inputs: Sequence[Any]) -> list[Tensor]:
        announce(title)
        placed = self.place(inputs)
        with guards.poisoned_memory(self._device, self._output_bytes), self._device.no_fallback():
            result = outputs(self.model(*placed))
            self._device.synchronize()
        answer = [output.clone() for output in guards.fetch_outputs(self._device, result)]
        pairs = zip(count(), tensors(inputs), tensors(placed))
        breach = self._buffers_for(inputs).overrun() or guards.changed_input(self._device, pairs)
        if breach and not self.objection:
            self.objection = f"on {title}, {breach}"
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
