"""Implementations and references that users write in Python files."""

import hashlib
import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor

from farm.devices.base import Device
from farm.errors import FarmError, Unsupported
from farm.providers.base import PROVIDERS
from farm.providers.checked import Checked, CheckedProvider, Kernel

Function = Callable[[list[Tensor], dict[str, Any]], list[Tensor]]
F = TypeVar("F", bound=Function)

REFERENCES: dict[str, Function] = {}
_IMPLEMENTATIONS: defaultdict[str, dict[str, Function]] = defaultdict(dict)


def implementation(op: str, *, provider: str) -> Callable[[F], F]:
    """Registers `function(inputs, params) -> outputs` as what `--provider` runs for `op`."""

    def register(function: F) -> F:
        _check_signature(function)
        if provider not in _IMPLEMENTATIONS and PROVIDERS.find(provider):
            raise FarmError(f"{provider!r} is a built-in provider; choose another name")
        _IMPLEMENTATIONS[provider][op] = function
        PROVIDERS.add(provider, partial(_Plugin, provider))
        return function

    return register


def reference(op: str) -> Callable[[F], F]:
    """Registers `function(inputs, params) -> outputs` as the expected result of `op`."""

    def register(function: F) -> F:
        _check_signature(function)
        REFERENCES[op] = function
        return function

    return register


def version(function: Function) -> str:
    """Changes with the text of the function's file."""
    path = Path(inspect.getsourcefile(inspect.unwrap(function)) or "")
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12] if path.is_file() else "unknown"


def _check_signature(function: Function) -> None:
    try:
        inspect.signature(function).bind([], {})
    except TypeError as error:
        raise FarmError(f"{function.__name__} must take (inputs, params): {error}") from error


class _Plugin(CheckedProvider):
    def __init__(self, name: str, device: Device) -> None:
        super().__init__(device)
        self._name = name

    def kernel(self, call: Checked) -> Kernel:
        function = _IMPLEMENTATIONS[self._name].get(call.request.op)
        if function is None:
            raise Unsupported(f"provider {self._name} has no {call.request.op}")
        params = dict(call.request.params)
        return lambda *inputs: function(list(inputs), params)
