"""Implementations and references that users write in Python files."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

from torch import Tensor

from farm.devices.base import Device
from farm.errors import FarmError, Unsupported
from farm.providers.base import PROVIDERS, Kernel, KernelRequest, Provider

Function = Callable[..., list[Tensor]]
F = TypeVar("F", bound=Callable[..., Any])

REFERENCES: dict[str, Function] = {}
IMPLEMENTATIONS: defaultdict[str, dict[str, Function]] = defaultdict(dict)


def implementation(op: str, *, provider: str) -> Callable[[F], F]:
    """Registers `function(inputs, params) -> outputs` as what `--provider` runs for `op`.

    A function with a third parameter, `outputs`, fills tensors that the farm makes and guards.
    """

    def register(function: F) -> F:
        _check_signature(function, **({"outputs": []} if _takes_outputs(function) else {}))
        if provider not in IMPLEMENTATIONS and PROVIDERS.find(provider):
            raise FarmError(f"{provider!r} is a built-in provider; choose another name")
        IMPLEMENTATIONS[provider][op] = function
        PROVIDERS.add(provider, partial(_PluginProvider, provider))
        return function

    return register


def reference(op: str) -> Callable[[F], F]:
    """Registers `function(inputs, params) -> outputs` as the expected result of `op`."""

    def register(function: F) -> F:
        _check_signature(function)
        REFERENCES[op] = function
        return function

    return register


def is_own_reference(provider: str, op: str) -> bool:
    """Says whether one function is both this provider's kernel and the reference."""
    return op in REFERENCES and IMPLEMENTATIONS.get(provider, {}).get(op) is REFERENCES[op]


def as_kernel(function: Function, params: Mapping[str, Any]) -> Kernel:
    own = deepcopy(dict(params))
    return lambda *inputs: function(list(inputs), own.copy())


def evaluate(
    function: Function,
    inputs: Sequence[Tensor],
    params: Mapping[str, Any],
    *,
    in_place: bool,
) -> list[Tensor]:
    """Returns a reference's results. It gets copies; if `in_place`, it may change those instead."""
    copies = [tensor.clone() for tensor in inputs]
    results: object = function(list(copies), deepcopy(dict(params)))
    if in_place and (results is None or (isinstance(results, list | tuple) and not results)):
        return copies
    if not isinstance(results, list | tuple) or not all(isinstance(r, Tensor) for r in results):
        raise FarmError(f"the reference {_name(function)} must return a list of tensors")
    return [result.detach() for result in results]


def _takes_outputs(function: Function) -> bool:
    return "outputs" in list(inspect.signature(function).parameters)[2:]


def _filling(function: Function, request: KernelRequest) -> Kernel:
    """What the function returns counts only if it returns something."""
    if (buffers := request.buffers) is None:
        raise Unsupported("the farm cannot make `outputs` for cases of this format")

    def filled(inputs: list[Tensor], params: dict[str, Any]) -> list[Tensor]:
        outputs = buffers.outputs()
        returned = function(inputs, params, outputs=list(outputs))
        return (
            outputs
            if returned is None or (isinstance(returned, list) and not returned)
            else returned
        )

    return as_kernel(filled, request.params)


def _check_signature(function: Function, **more: object) -> None:
    try:
        inspect.signature(function).bind([], {}, **more)
    except TypeError as error:
        raise FarmError(f"{_name(function)} must take (inputs, params): {error}") from error


def _name(function: Function) -> str:
    return str(getattr(function, "__name__", function))


class _PluginProvider(Provider):
    def __init__(self, name: str, device: Device) -> None:
        super().__init__(device)
        self._name = name

    def implements(self, op: str) -> bool:
        return op in IMPLEMENTATIONS[self._name]

    def kernel(self, request: KernelRequest) -> Kernel:
        function = IMPLEMENTATIONS[self._name].get(request.op)
        if function is None:
            raise Unsupported(f"provider {self._name} has no {request.op}")
        if _takes_outputs(function):
            return _filling(function, request)
        return as_kernel(function, request.params)
