"""The Python expressions in TTK's cells, read as data. Nothing is executed."""

import ast
import math
import operator
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from farm import limits
from farm.errors import shown

_MOST_ITEMS = 100_000
"""`*` and `+` may add at most this many items to one cell's sequences."""
_MOST_BITS = 1023
"""An integer has at most this many bits, so that it fits a float."""

_NUMBER = (int, float, complex)
_NAMES = {"inf": math.inf, "nan": math.nan, "true": True, "false": False, "null": None}
_CALLS: dict[str, Callable[[Any], Any]] = {
    "bool": bool,
    "float": float,
    "int": int,
    "list": tuple,
    "str": str,
    "tuple": tuple,
}
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}


@lru_cache(maxsize=4096)
def parse(text: str, *, bare_words: bool = False) -> Any:
    """Lists come back as tuples. With `bare_words`, `ND` reads as `'ND'`. Raises ValueError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Such as for a backslash in a path.
            tree = ast.parse(text.strip(), mode="eval")
        return _Reader(bare_words).value(tree.body, 0)
    except SyntaxError as error:
        raise ValueError(f"{shown(text)} cannot be read: {error.msg}") from None
    except (MemoryError, RecursionError):
        raise _too_deep() from None
    except (ArithmeticError, TypeError) as error:
        raise ValueError(f"{shown(text)} cannot be worked out: {error}") from None


def plain(value: Any) -> Any:
    """Returns `value` as strict JSON. What JSON cannot tell apart or hold is spelled out."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    special = isinstance(value, float) and repr(value) in ("inf", "-inf", "nan", "-0.0")
    return repr(value) if special or isinstance(value, complex) else value


class _Reader:
    def __init__(self, bare_words: bool) -> None:
        self._bare_words = bare_words
        self._room = _MOST_ITEMS

    def value(self, node: ast.expr | None, depth: int) -> Any:
        if depth > limits.NESTING:
            raise _too_deep()
        value = self._evaluate(node, lambda child: self.value(child, depth + 1))
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            raise _too_large()
        if isinstance(value, str):
            value.encode()  # A lone surrogate, written as an escape, could not be stored.
        return value

    def _evaluate(self, node: ast.expr | None, inner: Callable[[ast.expr | None], Any]) -> Any:
        match node:
            case ast.Constant(None | int() | float() | complex() | str() as constant):
                return constant
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(inner, items))
            case ast.Dict(keys, items) if None not in keys:
                return dict(zip(map(inner, keys), map(inner, items), strict=True))
            case ast.Name(word) if self._bare_words or word.lower() in _NAMES:
                return _NAMES.get(word.lower(), word)
            case ast.Attribute(ast.Name("torch"), constant):
                return f"torch.{constant}"
            case ast.UnaryOp(ast.USub(), operand):
                return _negated(inner(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return +inner(operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._combine(inner(left), op, inner(right))
            case ast.Call(ast.Name(name), [argument], []) if name in _CALLS:
                return _convert(name, inner(argument))
        raise ValueError(f"{shown(ast.unparse(node) if node else '')} is not plain data")

    def _combine(self, left: Any, op: ast.operator, right: Any) -> Any:
        if isinstance(left, _NUMBER) and isinstance(right, _NUMBER):
            grows = isinstance(op, ast.Pow | ast.LShift)
            bits = max(left.bit_length(), 1) if grows and isinstance(left, int) else 0
            if isinstance(right, int) and right * bits > 1 << 16:
                raise _too_large()
        elif isinstance(op, ast.Mult):
            items, times = (right, left) if isinstance(left, int) else (left, right)
            self._room -= _size(items) * max(operator.index(times), 1)
        elif isinstance(op, ast.Add):
            self._room -= _size(left) + _size(right)
        else:
            raise TypeError("only numbers allow that operation")
        if self._room < 0:
            raise ValueError(f"expands past the limit of {_MOST_ITEMS} items")
        return _OPERATORS[type(op)](left, right)


def _negated(number: Any) -> Any:
    """In TTK, `-0` is negative zero."""
    return -0.0 if isinstance(number, int) and number == 0 else -number


def _convert(name: str, argument: Any) -> Any:
    if name == "str" and isinstance(argument, tuple | dict):
        raise TypeError("str() takes a single value")  # Nested, its escapes would double each time.
    return _CALLS[name](argument)


def _size(value: Any) -> int:
    if isinstance(value, dict):
        value = tuple(value.items())
    if isinstance(value, tuple):
        return 1 + sum(map(_size, value))
    return len(value) if isinstance(value, str) and value else 1


def _too_deep() -> ValueError:
    return ValueError(f"nested deeper than the limit of {limits.NESTING}")


def _too_large() -> ValueError:
    return ValueError(f"holds an integer past the limit of {_MOST_BITS} bits")
