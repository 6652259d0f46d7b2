"""The grammar of TTK's columns. Each function raises ValueError with the cause."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from farm import limits
from farm.cases.specs import DType, MemoryFormat, Shape
from farm.errors import shown
from farm.formats.ttk.literals import parse

T = TypeVar("T")

Number = int | float
Entry: TypeAlias = list[T | None] | T | None
"""What a column says of one slot: a value, nothing, or a group for a tensor list."""

DEFAULT_RANGE = (-2, 2)

_DTYPES = frozenset(
    {dtype.value for dtype in DType}
    | {"int2", "int4", "uint1", "uint2", "uint4", "complex32", "hifloat4", "hifloat32"}
    | {"float4_e2m1", "float4_e1m2", "float6_e2m3", "float6_e3m2", "float8_e8m0"}
    | {"qint8", "qint16", "qint32", "quint8", "quint16", "resource", "variant"}
)
_DTYPE_PREFIXES = {
    "f": "float",
    "fp": "float",
    "bf": "bfloat",
    "bfp": "bfloat",
    "s": "int",
    "u": "uint",
    "c": "complex",
    "hif": "hifloat",
    "hifp": "hifloat",
}
_DTYPE_ALIASES = {"int1": "uint1", "float8_e8m0fnu": "float8_e8m0", "short": "int16"}


def dotted_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", text, re.ASCII) or len(text) > 200:
        raise ValueError(f"{shown(text)} is not an operator's name" if text else "is empty")
    return text


def boolean(text: str) -> bool:
    """A blank is true."""
    value = parse(text.capitalize() or "True")
    if value not in (0, 1):
        raise ValueError(f"{shown(text)} is neither True nor False")
    return bool(value)


def attributes(text: str) -> dict[str, Any]:
    value = parse(text or "None") or {}
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise ValueError(f"{shown(text)} is not a dict of names, such as {{'dim': 0}}")
    return value


def dtype(name: Any) -> str:
    text = str(name).lower().removeprefix("torch.")
    text = re.sub(r"^[a-z]+(?=\d)", lambda match: _DTYPE_PREFIXES.get(match[0], match[0]), text)
    text = _DTYPE_ALIASES.get(text, text)
    try:
        return text if text in _DTYPES else DType.named(text).value
    except ValueError:
        raise ValueError(
            f"{shown(name)} is not a dtype; use one of {', '.join(sorted(_DTYPES))}"
        ) from None


def tensor_format(name: Any) -> str:
    """Older files give ACL's numbers. Names are open, since each operator may have its own."""
    if isinstance(name, int):
        return next((known.name for known in MemoryFormat if known == name), str(name))
    if not isinstance(name, str) or not re.fullmatch(r"\w*", name):
        raise ValueError(f"{shown(name)} is not a format")
    return name.upper() or "ND"


def whole(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Number) or value % 1 != 0:
        raise ValueError(f"{shown(value)} is not a whole number")
    return int(value)


def count(value: Any) -> int:
    if not 0 <= whole(value) < 1 << 62:
        raise ValueError(f"{shown(value)} is {'negative' if value < 0 else 'too large'}")
    return int(value)


def tolerance(value: Any) -> float:
    if not isinstance(value, Number) or not 0 <= value < math.inf:
        raise ValueError(f"{shown(value)} is not a tolerance")
    return float(value)


def tolerance_pair(values: tuple[Any, ...]) -> tuple[float | None, float | None]:
    if len(values) > 2:
        raise ValueError(f"{shown(values)} is not a pair (rtol, ptol)")
    rtol, ptol, *_ = (None if v is None else tolerance(v) for v in (*values, None, None))
    return rtol, ptol


def strides(values: tuple[Any, ...]) -> Shape:
    if len(values) > limits.RANK:
        raise ValueError(f"has more than the limit of {limits.RANK} dimensions")
    return tuple(map(count, values))


def shape(values: tuple[Any, ...]) -> Shape:
    dims = strides(values)
    if math.prod(max(dim, 1) for dim in dims) >= 1 << 59:
        raise ValueError(f"{shown(dims)} has too many elements for any tensor")
    return dims


def value_range(values: tuple[Any, ...]) -> tuple[Number, ...]:
    """Returns the two ends, and then any further values to plant."""
    if not all(value is None or isinstance(value, Number) for value in values):
        raise ValueError(f"{shown(values)} is not a range of numbers")
    given = values * 2 if len(values) == 1 else (*values, None, None)
    low, high = (end if v is None else v for v, end in zip(given, DEFAULT_RANGE, strict=False))
    ends = (high, low) if high < low else (low, high)
    return (*ends, *(value for value in values[2:] if value is not None))


def singles(text: str, read: Callable[[Any], T]) -> list[Entry[T]]:
    """Reads a column of single values, such as dtypes. A lone value needs no brackets."""
    if re.fullmatch(r"\w+'", text):  # Excel takes a leading apostrophe for its own.
        text = text[:-1]
    items = parse(text or "None", bare_words=True)
    if not isinstance(items, tuple):
        items = () if items is None else (items,)
    return _entries(items, read, lambda item: isinstance(item, tuple))


def tuples(text: str, read: Callable[[tuple[Any, ...]], T]) -> list[Entry[T]]:
    """Reads a column of tuples, such as shapes. A lone `(2,3)` stands for `((2,3),)`."""

    def read_tuple(item: Any) -> T:
        if not isinstance(item, tuple):
            raise ValueError(f"{shown(item)} is not a tuple; one of a single number is (8,)")
        return read(item)

    items = parse(text or "()")
    if isinstance(items, Number):
        raise ValueError(
            f"{shown(text)} is a number, not a tuple. A spreadsheet may have converted it: "
            "write the outer brackets too, as in ((512,128),)"
        )
    if not isinstance(items, tuple | None):
        raise ValueError(f"{shown(text)} is not a tuple")
    if items and not _holds_tuples(items) and any(item is not None for item in items):
        items = (items,)
    return _entries(items or (), read_tuple, _holds_tuples)


def flat(entries: Sequence[Entry[T]]) -> list[T | None]:
    return [item for entry in entries for item in (entry if isinstance(entry, list) else [entry])]


def spread(entries: list[Entry[T]], sizes: Sequence[int], *, pad: bool = False) -> list[T | None]:
    """Returns one value for each tensor of slots that hold `sizes` tensors.

    `pad` allows too few.
    """
    if not entries or not sizes:
        return [None for _ in range(sum(sizes))]
    if len(entries) == 1 and len(flat(entries)) == 1:
        return flat(entries) * sum(sizes)
    if len(entries) == len(flat(entries)) == sum(sizes) > len(sizes):
        return flat(entries)
    lone_group = len(entries) == 1 and len(sizes) > 1
    if len(entries) > len(sizes) or (len(entries) < len(sizes) and (lone_group or not pad)):
        raise ValueError(f"has {len(entries)} entries for {len(sizes)} slots")
    values: list[T | None] = []
    for slot, size in enumerate(sizes):
        group = flat(entries[slot : slot + 1]) or [None]
        if len(group) not in (1, size):
            raise ValueError(f"has {len(group)} values for the {size} tensors of slot {slot}")
        values += group if len(group) == size else group * size
    return values


def _holds_tuples(item: Any) -> bool:
    return isinstance(item, tuple) and any(isinstance(inner, tuple) for inner in item)


def _entries(
    items: tuple[Any, ...], read: Callable[[Any], T], is_group: Callable[[Any], bool]
) -> list[Entry[T]]:
    def optional(item: Any) -> T | None:
        return None if item is None else read(item)

    if sum(len(item) if is_group(item) else 1 for item in items) > limits.TENSORS:
        raise ValueError(f"has more than the limit of {limits.TENSORS} tensors")
    return [[*map(optional, item)] if is_group(item) else optional(item) for item in items]
