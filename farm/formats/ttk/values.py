"""An attribute's value, as the parameter that takes it wants it."""

import re
from contextlib import suppress
from typing import Any

import torch

from farm.errors import Unsupported
from farm.execution.apis.signatures import Parameter
from farm.formats.ttk import cells
from farm.formats.ttk.literals import parse

_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}
_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)
_TYPES: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int, torch.dtype),  # torch_npu declares some of its dtypes as int.
    "float": (int, float),
    "number": (int, float, complex),
    "str": (str,),
    "scalartype": (torch.dtype, int),
}


def torch_dtype(name: str) -> torch.dtype:
    """Torch names the integers below 8 bits, but has no operator for them."""
    dtype = vars(torch).get(name.replace("e8m0", "e8m0fnu"))
    if not isinstance(dtype, torch.dtype) or re.fullmatch(r"u?int[1-7]|q.*", name):
        raise Unsupported(f"torch has no tensors of dtype {name}")
    return dtype


def coerced(value: Any, parameter: Parameter) -> Any:
    """What cannot be converted stays as it is, for the API to refuse."""
    if isinstance(value, str):
        value = _of_text(value, parameter)
    element = _element_type(parameter)
    if isinstance(value, tuple):
        return [_of_number(item, element) for item in value]
    if parameter.is_list and element != "float" and isinstance(value, int | float):
        return [_of_number(value, element)] * parameter.length
    return _of_number(value, element)


def fits(value: Any, parameter: Parameter) -> bool:
    """Says whether a value that has been coerced fits. This tells one overload from another."""
    if value is None:
        return parameter.nullable or not parameter.type
    if parameter.is_list != isinstance(value, list) or parameter.is_tensor:
        return False
    wanted = _TYPES.get(_element_type(parameter), (object,))
    return all(isinstance(item, wanted) for item in (value if parameter.is_list else [value]))


def _element_type(parameter: Parameter) -> str:
    return re.sub(r"^\w+\[(\w+).*", r"\1", parameter.type) if parameter.is_list else parameter.type


def _of_text(text: str, parameter: Parameter) -> Any:
    if text == "None":
        return None
    if parameter.type == "str":
        return text
    if parameter.type == "int" and text in _REDUCTIONS:
        return _REDUCTIONS[text]
    if isinstance(constant := vars(torch).get(text.removeprefix("torch.")), _CONSTANTS):
        return constant
    with suppress(ValueError):
        return torch_dtype(cells.dtype(text))
    with suppress(ValueError):
        return parse(text)
    return text


def _of_number(value: Any, wanted: str) -> Any:
    if wanted == "int" and isinstance(value, float) and value.is_integer():
        return int(value)
    return bool(value) if wanted == "bool" and value in (0, 1) else value
