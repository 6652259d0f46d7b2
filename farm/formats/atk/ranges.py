"""The forms of `range_values`. Each function raises ValueError with the cause."""

import math
import re
from dataclasses import dataclass
from typing import Any

from farm.enums import StrEnum
from farm.errors import shown

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_INTERVAL = re.compile(r"([(\[])([^,]*),([^,]*)([)\]])")
_BOOLS = {"true": True, "false": False}


class RangeForm(StrEnum):
    ABSENT = "absent"
    CONSTANT = "constant"
    UNIFORM = "uniform"
    """The values are its two ends."""
    NORMAL = "normal"
    """The values are the ends for its mean, and then the ends for its deviation."""
    CHOICE = "choice"


@dataclass(frozen=True, slots=True)
class ValueRange:
    form: RangeForm
    values: tuple[Any, ...] = ()
    open_ends: tuple[bool, bool] = (False, False)


def of_numbers(given: Any) -> ValueRange:
    if isinstance(given, dict):
        return _normal(given)
    items = _items(given)
    if items in ([None], ["null"], ["default"], ["None"]):
        return ValueRange(RangeForm.ABSENT)
    if (
        isinstance(items[0], str)
        and len(items) == 1
        and (m := _INTERVAL.fullmatch(items[0].strip()))
    ):
        return _between(number(m[2]), number(m[3]), (m[1] == "(", m[4] == ")"))
    values = tuple(map(number, items))
    if len(values) == 1:
        return ValueRange(RangeForm.CONSTANT, values)
    if len(values) > 2 or all(isinstance(v, bool) for v in values):
        return ValueRange(RangeForm.CHOICE, values)
    return _between(values[0], values[1], (False, False))


def of_text(given: Any) -> ValueRange:
    items = _items(given)
    if items in ([None], ["null"]):
        return ValueRange(RangeForm.ABSENT)
    if not all(isinstance(item, str | int | float) for item in items):
        raise ValueError(f"{shown(given)} is not text, or a list of texts to choose from")
    return ValueRange(RangeForm.CONSTANT if len(items) == 1 else RangeForm.CHOICE, tuple(items))


def number(value: Any) -> Any:
    """Returns a bool, an int or a float, which the file may give as text."""
    if isinstance(value, str):
        text = value.strip().lower()
        if text in _BOOLS:
            return _BOOLS[text]
        if len(text) <= 400 and _NUMBER.fullmatch(text):
            value = int(text) if text.lstrip("+-").isdigit() else float(text)
    if isinstance(value, float) or (isinstance(value, int) and value.bit_length() < 1024):
        return value
    raise ValueError(f"{shown(value)} is not a number")


def _items(given: Any) -> list[Any]:
    if given == []:
        raise ValueError("is an empty list")
    return given if isinstance(given, list) else [given]


def _between(low: float, high: float, open_ends: tuple[bool, bool]) -> ValueRange:
    if repr(low) == repr(high) or low == high:
        return ValueRange(RangeForm.CONSTANT, (low,))
    if math.isnan(low) or math.isnan(high) or (math.isinf(low) and math.isinf(high)):
        return ValueRange(RangeForm.CHOICE, (low, high))
    if low > high:
        return ValueRange(RangeForm.UNIFORM, (high, low), (open_ends[1], open_ends[0]))
    return ValueRange(RangeForm.UNIFORM, (low, high), open_ends)


def _normal(given: dict[str, Any]) -> ValueRange:
    if given.get("name") != "nd" or not {"mean", "std"} <= given.keys():
        raise ValueError(f'{shown(given)} is not {{"name": "nd", "mean": [a, b], "std": [c, d]}}')
    ends = []
    for key in ("mean", "std"):
        values = sorted(map(number, _items(given[key])))
        if len(values) > 2 or not all(map(math.isfinite, values)):
            raise ValueError(f"{key} is {shown(given[key])}, not a pair of finite numbers")
        ends += [values[0], values[-1]]
    return ValueRange(RangeForm.NORMAL, tuple(ends))
