"""The grammar of each kind of ATB cell. A parser raises ValueError with the cause."""

import json
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from farm import limits
from farm.cases.inputs import InputFill
from farm.cases.specs import DType, MemoryFormat, Shape
from farm.errors import FarmError
from farm.formats.atb.case import UNSTATED_SOCS
from farm.operators.status import Ending
from farm.socs import Soc

_NUMBER_OR_DATE = re.compile(r"\d+\.\d+(e[+-]?\d+)?|\d+e[+-]?\d+|\d+[-/月][-/:\w]+", re.IGNORECASE)
_SPREADSHEET = "a spreadsheet may have turned it into a number or a date; format the column as text"
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"?')
_PADDING = re.compile(r'^" +|(?<=[^ \\]) +"$')


def _quote(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:60]}...")


@lru_cache(maxsize=4096)
def squeezed(cell: str) -> str:
    """Removes the blanks, as ATB's runner does. `nan` means that the cell is not set.

    Chinese input methods type commas, semicolons and digits at full width.
    """
    text = "".join(unicodedata.normalize("NFKC", cell).split())
    return "" if text.lower() == "nan" else text


@lru_cache(maxsize=256)
def op_name(text: str) -> str:
    name = text.partition("_")[0]
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name):
        raise ValueError(f"{_quote(text)} is not an operator's name, such as LinearOperation")
    return name


@lru_cache(maxsize=4096)
def trimmed_json(text: str) -> str:
    """Real rows pad keys and strings, as in `"rank ": 0`. ATB's runner deletes the blanks."""
    return _JSON_STRING.sub(lambda string: _PADDING.sub('"', string[0]), text)


@lru_cache(maxsize=4096)
def params(text: str) -> Mapping[str, object]:
    depth = 0
    for bracket in re.findall(r"[][{}]", _JSON_STRING.sub("", text)):
        depth += 1 if bracket in "[{" else -1
        if depth > limits.NESTING:
            raise ValueError(f"nested deeper than the limit of {limits.NESTING}")
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        hint = "; it has curly quotes" if re.search("[\u201c\u201d]", text) else ""
        raise ValueError(f"not JSON: {error.msg} at character {error.pos + 1}{hint}") from error
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


@lru_cache(maxsize=256)
def count(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", text)
    if not match:
        raise ValueError(f"{_quote(text)} is not a count")
    if int(match[1]) > limits.TENSORS:
        raise ValueError(f"{match[1]} is past the limit of {limits.TENSORS} tensors")
    return int(match[1])


@lru_cache(maxsize=256)
def dtype(text: str) -> DType:
    try:
        return DType.named(text)
    except ValueError:
        legal = ", ".join(each.atb_name for each in DType if each is not DType.UNDEFINED)
        raise ValueError(f"unknown dtype {_quote(text)}; use one of {legal}") from None


@lru_cache(maxsize=256)
def tensor_format(text: str) -> MemoryFormat:
    if text.upper() not in MemoryFormat.__members__:
        raise ValueError(f"unknown format {_quote(text)}")
    return MemoryFormat[text.upper()]


@lru_cache(maxsize=4096)
def shape(text: str) -> Shape:
    if _NUMBER_OR_DATE.fullmatch(text):
        raise ValueError(f"{_quote(text)} is not a shape: {_SPREADSHEET}")
    if not re.fullmatch(r"[0-9]{1,18}(,[0-9]{1,18})*", text):
        raise ValueError(f"{_quote(text)} is not a shape, such as 16,64")
    if text.count(",") >= limits.RANK:
        raise ValueError(f"more dimensions than the limit of {limits.RANK}")
    if re.search(r",0[0-9]", text):
        raise ValueError(f"{_quote(text)} has a dimension with a leading zero: {_SPREADSHEET}")
    return tuple(map(int, text.split(",")))


@lru_cache(maxsize=256)
def fill(text: str) -> InputFill:
    try:
        return InputFill(text.lower() or InputFill.CUSTOMIZE)
    except ValueError:
        raise ValueError(f"{_quote(text)} is none of {', '.join(InputFill)}") from None


@lru_cache(maxsize=1024)
def value_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, (text or "-5,5").split(","))
    except ValueError:
        hint = f": {_SPREADSHEET}" if "," not in text else ""
        raise ValueError(f"{_quote(text)} is not a range, such as -1,1{hint}") from None
    return low, high


def test_type(text: str) -> str:
    name = text.capitalize() or "Function"
    if name not in ("Function", "Performance", "Generalization"):
        raise ValueError(f"{_quote(text)} is none of Function, Performance, Generalization")
    return name


def test_level(text: str) -> str:
    if text and not re.fullmatch(r"level\d", text, re.IGNORECASE):
        raise ValueError(f"{_quote(text)} is not a level, such as Level0")
    return text.capitalize()


@lru_cache(maxsize=256)
def socs(text: str) -> frozenset[Soc]:
    try:
        return (
            frozenset(Soc.named(name) for name in re.split("[,;]", text) if name) or UNSTATED_SOCS
        )
    except FarmError as error:
        raise ValueError(str(error)[:200]) from None


@lru_cache(maxsize=256)
def ending(text: str) -> Ending:
    try:
        return Ending.parse(text or "NO_ERROR")
    except ValueError:
        raise ValueError(
            f"{_quote(text)} is neither NO_ERROR nor a stage and a status, "
            "such as I:ERROR_INVALID_TENSOR_DIM"
        ) from None
