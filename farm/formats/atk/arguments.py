"""A case's arguments after any edits, in the forms that functions and providers take."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farm.formats.atk.case import AtkCase, AtkInput, InputType
from farm.formats.atk.stand_in import InputDataset
from farm.providers.described import Argument, InputTensor


def without_layouts(case: AtkCase, data: InputDataset) -> tuple[list[Any], dict[str, Any]]:
    passed = list(_passed(case, data))
    return [value for name, value, _ in passed if not name], {n: v for n, v, _ in passed if n}


def params(case: AtkCase, data: InputDataset) -> dict[str, Any]:
    """Returns what is not a tensor, by name. One without a name is `arg` and its position."""
    return {
        name or f"arg{position}": _plain(value)
        for position, (name, value, declared) in enumerate(_passed(case, data))
        if not (InputDataset([value]).tensors() or (value is None and _is_tensor(declared)))
    }


def described(case: AtkCase, data: InputDataset, layouts: Sequence[str | None]) -> list[Argument]:
    """A tensor's index is its place in `data.tensors()`, and `layouts` has one item for each."""
    indexes = count()

    def marked(tensor: Tensor) -> InputTensor:
        index = next(indexes)
        return InputTensor(index, tuple(tensor.shape), layouts[index])

    marks = data.mapped(marked)
    return [
        Argument(name, _plain(value), _scalar_dtypes(declared))
        for name, value, declared in _passed(case, marks)
    ]


def stated_layouts(case: AtkCase) -> Iterator[str | None]:
    """Yields the format of each input tensor and then of each output, without end."""
    texts = (each.items[0].values.values for each in case.inputs if each.is_layout)
    names: list[str | None] = list(str(next(chain(*texts), "")).upper().split("_"))
    hints = repeat(names[0] or None) if len(names) == 1 else chain(names, repeat(None))
    own = chain((item.layout for item in case.tensors), repeat(None))
    return (layout or hint for layout, hint in zip(own, hints, strict=False))


def _passed(case: AtkCase, data: InputDataset) -> Iterator[tuple[str, Any, AtkInput | None]]:
    """Yields each argument in the file's order, with its declaration if an executor kept that."""
    positional = [each for each in case.inputs if not each.name]
    named = {each.name: each for each in case.inputs if each.name}
    declared: Sequence[AtkInput | None] = positional
    if len(positional) != len(data.args):
        declared = [None] * len(data.args)
    triples = [("", value, each) for value, each in zip(data.args, declared, strict=True)]
    triples += [(name, value, named.get(name)) for name, value in data.kwargs.items()]
    places = {id(each): place for place, each in enumerate(case.inputs)}
    is_mixed = positional != list(case.inputs[: len(positional)])
    if is_mixed and all(each for _, _, each in triples):
        triples.sort(key=lambda triple: places[id(triple[2])])
    return (triple for triple in triples if not (triple[2] and triple[2].is_layout))


def _is_tensor(declared: AtkInput | None) -> bool:
    return declared is not None and declared.type is InputType.TENSOR


def _scalar_dtypes(declared: AtkInput | None) -> list[torch.dtype]:
    if declared is None or declared.type is not InputType.SCALAR:
        return []
    return [getattr(torch, item.dtype) for item in declared.items if hasattr(torch, item.dtype)]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
