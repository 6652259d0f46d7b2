"""The child that makes each round's inputs, and the reference's answers to them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from farm.devices.base import Device
from farm.errors import FarmError
from farm.execution.counting import count
from farm.formats.custom.evaluation.messages import EvaluationRequest
from farm.formats.custom.evaluation.models import Models, map_tensors, outputs, rolled, tensors
from farm.tensors.dtypes import same_bits

_ODD_SIZES = (131, 37, 11, 7, 5, 3)
"""These are small, so that no match rate can excuse even one bad element of a tail."""


def list_steps(request: EvaluationRequest, device: Device) -> dict[str, Any]:
    """Says what there is to evaluate."""
    return {"steps": Models(request.job.name, None, request.seed).listing()}


def prepare(request: EvaluationRequest, device: Device) -> dict[str, Any]:
    models = Models(request.job.name, request.entry, request.seed)
    exact, plain = models.reference().double(), models.reference().to(device.name)

    def answered(title: str, inputs: list[Any]) -> dict[str, Any]:
        golden = outputs(exact(*map_tensors(_widened, inputs)))
        on_device = outputs(plain(*map_tensors(device.put, inputs)))
        return {
            "title": title,
            "inputs": inputs,
            "golden": golden,
            "plain": [*map(device.fetch, on_device)],
        }

    given = models.inputs(0)
    rounds = [answered("the given inputs", given)]
    if not any(output.numel() for output in rounds[0]["golden"]):
        raise FarmError("Model returns no element to compare")
    rounds.append(answered("other values", _other_values(models, given, 1)))
    notes = []
    if request.job.odd_shapes:
        for inputs in _cut_to_odd_sizes(given):
            with suppress(Exception):  # The reference decides which sizes are valid.
                shapes = " ".join(str(list(tensor.shape)) for tensor in tensors(inputs))
                rounds.append(answered(f"odd sizes {shapes}", inputs))
                break
        else:
            notes.append("no odd sizes were checked, as Model takes none")
    rounds.append(answered("new values after timing", _other_values(models, given, 2)))
    placed = map_tensors(device.put, given)
    cost = count(lambda: outputs(plain(*placed)), [*tensors(placed), *plain.parameters()])
    return {
        "rounds": rounds,
        "cost": asdict(cost),
        "quantized": models.quantized,
        "notes": notes,
        "digest": models.digest,
    }


def _widened(tensor: Tensor) -> Tensor:
    """Returns a copy in every case, since a reference may work in place."""
    return tensor.to(torch.float64 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _other_values(models: Models, given: Sequence[Any], draw: int) -> list[Any]:
    inputs = models.inputs(draw)
    if all(map(same_bits, tensors(inputs), tensors(given))):  # The generator has its own seed.
        return map_tensors(lambda tensor: rolled(tensor, draw), inputs)
    return inputs


def _cut_to_odd_sizes(given: Sequence[Any]) -> Iterator[list[Any]]:
    """Cuts every size, then only the last size of the first input, and then only its first size.

    Dimensions of equal size stay equal, wherever they are.
    """
    shapes = [tensor.shape for tensor in tensors(given) if tensor.dim()]
    sizes = sorted({size for shape in shapes for size in shape if size > 3}, reverse=True)
    odd = {
        size: min(_ODD_SIZES[min(rank, len(_ODD_SIZES) - 1)], (size - 2) | 1)
        for rank, size in enumerate(sizes)
    }
    for chosen in (sizes, shapes[0][-1:], shapes[0][:1]) if sizes else ():
        if cuts := {size: odd[size] for size in chosen if size in odd}:
            yield map_tensors(lambda tensor, cuts=cuts: _cut(tensor, cuts), given)  # type: ignore[misc]


def _cut(tensor: Tensor, cuts: dict[int, int]) -> Tensor:
    corner = tuple(slice(cuts.get(size)) for size in tensor.shape)
    return tensor[corner].clone(memory_format=torch.contiguous_format)
