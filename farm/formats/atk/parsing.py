"""From one object of an ATK file to its case."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import astuple
from typing import Any, TypeVar

from farm import limits
from farm.cases import identity
from farm.cases.model import CaseFile, Kind, Source
from farm.cases.specs import DType, Shape
from farm.errors import BadCell, shown
from farm.formats.atk import ranges, standards
from farm.formats.atk.case import FUNCTION, AtkCase, AtkInput, InputType, Item
from farm.formats.atk.ranges import RangeForm

T = TypeVar("T")

TEXT_DTYPES = ("string", "non_param", "torch_dtype")

_KEPT = ("id", "name", "aclnn_name", "api_type", "aclnn_api_type", "standard", "inputs", "outputs")
_CONTAINERS = {"": None, "s": "list", "_tuple": "tuple"}
_TYPES = {f"{kind}{end}": (kind, held) for kind in InputType for end, held in _CONTAINERS.items()}
_ALIASES = {
    "fp64": "float64",
    "attr_bool": "bool",
    "fp8e4m3": "float8_e4m3fn",
    "fp8e5m2": "float8_e5m2",
    "hf32": "float32",
}
_NUMERIC = [each for each in DType if each not in (DType.UNDEFINED, DType.STRING, DType.HIFLOAT8)]
_NOT_SUPPORTED = ("backward", "expected_error_msg", "method_inputs", "tensor_input")


def parse_case(
    given: Mapping[str, Any],
    source: Source,
    line: int,
    *,
    kind: Kind = Kind.FUNC,
    executor: CaseFile | None = None,
) -> AtkCase:
    """Raises BadCell for the first field that cannot be read."""
    number = _field(given, "id", _whole)
    function = _field(given, "name", _text)
    api_type = _field(given, "api_type", _text) or FUNCTION
    op = _field(given, "aclnn_name", api_name) or (function if api_type == FUNCTION else api_type)
    if api_type == FUNCTION and not function:
        raise BadCell("name", "must name the torch function that is the reference")
    for key in _NOT_SUPPORTED:
        if given.get(key):
            raise BadCell(key, "is set, and the farm runs only forward calls that must succeed")
    standard = _field(_field(given, "standard", _object), "acc", standards.read, "standard.")
    inputs = _inputs(_field(given, "inputs", _array))
    result = _field(given, "outputs", lambda value: _result(value, inputs))
    computes = (op, function, api_type, [astuple(each) for each in inputs], result)
    case_id = identity.case_id("atk", *computes)
    return AtkCase(
        source=source,
        line=line,
        part=str(number),
        case_id=case_id if kind is Kind.FUNC else identity.case_id(case_id, kind.value),
        name=_field(given, "farm_name", _text) or f"{op}_{number}",
        op=op,
        kind=kind,
        files=(executor,) if executor else (),
        warnings=tuple(f"standard.acc: the option {shown(o)} is ignored" for o in standard.ignored),
        text=json.dumps({key: given[key] for key in (*_KEPT, "farm_name") if key in given}),
        number=number,
        function=function,
        api_type=api_type,
        adapter=_field(given, "aclnn_api_type", _text) or None,
        inputs=inputs,
        standard=standard,
        result=result,
    )


def api_name(value: Any) -> str:
    """Returns the name with its `aclnn` prefix."""
    if not re.fullmatch(r"\w{0,200}", text := _text(value).strip(), re.ASCII):
        raise ValueError(f"{shown(value)} is not the name of an aclnn API")
    return text and f"aclnn{text.removeprefix('aclnn')}"


def _field(given: Mapping[str, Any], key: str, read: Callable[[Any], T], prefix: str = "") -> T:
    try:
        return read(given.get(key))
    except ValueError as error:
        raise BadCell(prefix + key, str(error) if key in given else "is missing") from None


def _inputs(given: list[Any]) -> tuple[AtkInput, ...]:
    if sum(len(each) if isinstance(each, list) else 1 for each in given) > limits.TENSORS:
        raise BadCell("inputs", f"has more than the limit of {limits.TENSORS} values")
    inputs = tuple(_input(each, f"inputs[{index}]") for index, each in enumerate(given))
    names = [each.name for each in inputs]
    for index, name in enumerate(names):
        if name and name in names[:index]:
            raise BadCell(f"inputs[{index}].name", f"{shown(name)} is also an earlier input's")
    return inputs


def _input(given: Any, field: str) -> AtkInput:
    listed = isinstance(given, list)
    objects = given if listed else [given]
    if not objects or not all(isinstance(each, dict) for each in objects):
        raise BadCell(field, f"{shown(given)} is not an object, or an array of objects")
    prefixes = [f"{field}[{index}]." if listed else f"{field}." for index in range(len(objects))]
    kind, container = _field(objects[0], "type", _type, prefixes[0])
    items = []
    for each, prefix in zip(objects, prefixes, strict=True):
        if _field(each, "type", _type, prefix)[0] is not kind:
            raise BadCell(f"{prefix}type", f"differs from the first item's, which is {kind}")
        items.append(_item(each, kind, prefix))
    name = _field(objects[0], "name", _text, prefixes[0])
    return AtkInput(name, kind, tuple(items), container or ("list" if listed else None))


def _item(given: Mapping[str, Any], kind: InputType, prefix: str) -> Item:
    dtype = _field(given, "dtype", lambda name: _dtype(name, kind), prefix)
    if "range_values" not in given:
        raise BadCell(f"{prefix}range_values", "is missing")
    read = {"torch_dtype": _dtype_names} if dtype in TEXT_DTYPES else {dtype: ranges.of_numbers}
    values = _field(given, "range_values", read.get(dtype, ranges.of_text), prefix)
    if kind is not InputType.TENSOR or values.form is RangeForm.ABSENT:
        return Item(dtype, values)
    layout = given.get("format") or given.get("formate")
    layout = layout[0] if isinstance(layout, list) else layout
    shape = _field(given, "shape", _shape, prefix)
    return Item(dtype, values, shape, layout.upper() if isinstance(layout, str) else None)


def _result(value: Any, inputs: tuple[AtkInput, ...]) -> int | str | None:
    """Anything but a position or a keyword only describes the outputs, and is ignored."""
    if type(value) not in (int, str) or value == "":
        return None
    names = [each.name for each in inputs]
    if value in names:
        return str(value)
    if (position := str(value)) in map(str, range(-names.count(""), names.count(""))):
        return int(position)
    raise ValueError(f"{shown(value)} is neither the position nor the name of an input")


def _type(value: Any) -> tuple[InputType, str | None]:
    if (name := str(value).strip().lower()) not in _TYPES:
        raise ValueError(f"{shown(value)} is not a type; use one of {', '.join(_TYPES)}")
    return _TYPES[name]


def _dtype(value: Any, kind: InputType) -> str:
    """An attribute's `int` and `float` are Python's, which are 64 bits wide."""
    name = str(value).strip().lower().removeprefix("torch.").removesuffix("_t")
    if kind is not InputType.TENSOR and name in TEXT_DTYPES:
        return name
    if (kind is not InputType.TENSOR and name == "int") or (kind, name) == ("attr", "float"):
        name += "64"
    try:
        if (dtype := DType.named(_ALIASES.get(name, name))) in _NUMERIC:
            return str(dtype)
    except ValueError:
        pass
    legal = ["fp16", "bf16", "fp32", "fp64", *_NUMERIC, *TEXT_DTYPES * (kind is InputType.ATTR)]
    raise ValueError(f"unknown dtype {shown(value)}; use one of {', '.join(legal)}")


def _dtype_names(given: Any) -> ranges.ValueRange:
    names = ranges.of_text(given)
    return ranges.ValueRange(names.form, tuple(_dtype(v, InputType.TENSOR) for v in names.values))


def _shape(value: Any) -> Shape:
    if len(_array(value)) > limits.RANK:
        raise ValueError(f"has more than the limit of {limits.RANK} dimensions")
    dims = tuple(map(_whole, value))
    if any(dim < 0 for dim in dims):
        raise ValueError(f"{shown(value)} has a negative dimension")
    if math.prod(max(dim, 1) for dim in dims) >= 1 << 59:
        raise ValueError(f"{shown(value)} has too many elements for any tensor")
    return dims


def _whole(value: Any) -> int:
    number = ranges.number(value)
    if isinstance(number, bool) or number % 1 != 0 or abs(number) >= 1 << 63:
        raise ValueError(f"{shown(value)} is not a whole number of up to 63 bits")
    return int(number)


def _text(value: Any) -> str:
    if not isinstance(value, str | None) or len(value or "") > 1000:
        raise ValueError(f"{shown(value)} is not a text of up to 1,000 characters")
    return (value or "").encode(errors="replace").decode()


def _object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{shown(value)} is not an object")
    return value


def _array(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{shown(value)} is not an array")
    return value
