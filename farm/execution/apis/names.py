"""Resolves a name in a case file to something that may be called.

A name is looked up in a few known namespaces, never walked, and only a tensor operator comes
back. Any other package is imported only if the job allows it.
"""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import torch

from farm.errors import Unsupported
from farm.execution.apis import signatures
from farm.execution.apis.signatures import Overload, Parameter

_NAMESPACES: dict[str, Any] = {
    "torch": torch,
    "torch.Tensor": torch.Tensor,
    "torch.fft": torch.fft,
    "torch.functional": torch.functional,
    "torch.linalg": torch.linalg,
    "torch.nn.functional": torch.nn.functional,
    "torch.special": torch.special,
    "torch._C._nn": torch._C._nn,
}
_OPERATOR_MODULES = ("torch.functional", "torch.nn.functional")
"""Every public function that these define is a tensor operator."""
_OWN_LIBRARIES = ("aten", "prims")
_NPU_LIBRARIES = ("npu", "atb")
_CASTS = re.compile(r"bfloat16|bool|byte|cdouble|cfloat|char|double|float|half|int|long|short")
_ARITHMETIC = re.compile(r"__[ir]?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor)__")
_SELF, _OTHER = Parameter("self", "tensor"), Parameter("other", "tensor")


@dataclass(frozen=True)
class Api:
    name: str
    function: Callable[..., Any]
    overloads: tuple[Overload, ...]
    names_outs: bool = False
    """Each output is its own keyword, as in `torch.ops`. Otherwise all go in `out=`."""
    backward: bool = False
    """The gradients of its float inputs count as further outputs."""

    @property
    def in_place(self) -> bool:
        return bool(re.search(r"[^_]_$|\.__i\w+__$", self.name))

    @property
    def leaves_values_undefined(self) -> bool:
        return bool(re.match(r"torch\..*\b(new_)?empty", self.name))


@lru_cache(maxsize=1024)
def resolve(name: str, device_kind: str, allowed: tuple[str, ...] = ()) -> Api:
    """Raises Unsupported for anything but a tensor operator that can run on this device."""
    if name.endswith(".backward"):
        return replace(resolve(name.removesuffix(".backward"), device_kind, allowed), backward=True)
    package, *path = name.split(".")
    library = path[1] if name.startswith("torch.ops.") else None
    if (package == "torch_npu" or library in _NPU_LIBRARIES) and device_kind != "npu":
        raise Unsupported(f"{name} runs only on an NPU")
    if library:
        api = _registered(name, library, path[2:], allowed)
    elif package == "torch":
        api = _of_torch(name)
    elif package == "torch_npu" and package not in allowed:
        api = _of_torch_npu(name, path)
    else:
        api = _of_package(name, allowed)
    if api is None or not api.overloads:
        raise Unsupported(f"{name} is not a tensor operator that exists here, so it is not called")
    return api


def _of_torch(name: str) -> Api | None:
    owner, _, leaf = name.rpartition(".")
    function = owner in _NAMESPACES and inspect.getattr_static(_NAMESPACES[owner], leaf, None)
    if not inspect.isroutine(function) or not callable(function):
        return None
    is_method = owner == "torch.Tensor"
    if is_method and (_CASTS.fullmatch(leaf) or _ARITHMETIC.fullmatch(leaf)):
        return Api(name, function, (Overload((_SELF, _OTHER) if "_" in leaf else (_SELF,)),))
    own_name = getattr(function, "__name__", leaf)  # `torch.linalg.inv` is `linalg_inv`.
    overloads = _overloads("aten", own_name, generated=False)
    if is_method:
        overloads = [overload.as_method() for overload in overloads if not overload.outs]
    if inspect.isfunction(function):
        home = getattr(vars(torch).get(leaf) if is_method else function, "__module__", None)
        if not overloads and (home not in _OPERATOR_MODULES or leaf.startswith(("_", "assert"))):
            return None
        overloads = _python_or(overloads, function)
    return Api(name, function, tuple(overloads))


def _of_torch_npu(name: str, path: list[str]) -> Api | None:
    function = vars(importlib.import_module("torch_npu")).get(".".join(path))
    if not callable(function):
        return None
    overloads = _overloads("npu", path[0]) or _overloads("atb", path[0])
    if not overloads and inspect.isfunction(function) and path[0].startswith("npu_"):
        overloads = signatures.of_function(function)
    return Api(name, function, tuple(overloads), names_outs=True)


def _registered(name: str, library: str, path: list[str], allowed: tuple[str, ...]) -> Api | None:
    """Resolves `torch.ops.LIBRARY.OPERATOR`, perhaps with an overload's name after it."""
    if len(path) not in (1, 2):
        return None
    own = library in _OWN_LIBRARIES + _NPU_LIBRARIES
    if not own and not (library in allowed and _overloads(library, path[0])):
        _import(name, library, allowed)
    overloads = _overloads(library, *path)
    if not overloads:
        return None
    function = getattr(getattr(torch.ops, library), path[0])
    function = getattr(function, path[1]) if path[1:] else function
    return Api(name, function, tuple(overloads), names_outs=True)


def _of_package(name: str, allowed: tuple[str, ...]) -> Api | None:
    """Resolves only what the package defines itself, and not what it has imported."""
    package = name.partition(".")[0]
    _import(name, package, allowed)
    try:
        function = None if ".__" in name else pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError):
        return None
    if isinstance(function, torch._ops.OpOverloadPacket):
        library, leaf = function._qualified_op_name.split("::")
        return Api(name, function, tuple(_overloads(library, leaf)), names_outs=True)
    home = str(getattr(function, "__module__", type(function).__module__))
    if not callable(function) or inspect.isclass(function) or home.partition(".")[0] != package:
        return None
    return Api(name, function, tuple(signatures.of_function(function)))


def _import(name: str, package: str, allowed: tuple[str, ...]) -> None:
    if package not in allowed:
        raise Unsupported(f"{name} needs the package {package}; --allow-package allows it")
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise Unsupported(f"{name} needs the package {package}: {error}") from error


def _python_or(schemas: list[Overload], function: Callable[..., Any]) -> list[Overload]:
    """A signature of just `*args`, as `einsum` has, says less than the schema does."""
    python = signatures.of_function(function)
    return schemas + python if all(p.variadic for p in python[0].parameters) else python


def _overloads(
    library: str, leaf: str, only: str | None = None, *, generated: bool = True
) -> list[Overload]:
    """Torch generates `out` variants that its Python functions lack."""
    return [
        signatures.of_schema(schema)
        for schema in torch._C._jit_get_schemas_for_operator(f"{library}::{leaf}")
        if only in (None, schema.overload_name or "default")
        and _is_tensor_operator(schema)
        and (generated or torch.Tag.generated not in _tags(schema))
    ]


def _is_tensor_operator(schema: torch.FunctionSchema) -> bool:
    """Says whether it is dispatched, unlike TorchScript's builtins, works on tensors and touches
    no file.
    """
    return (
        torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
        and any("Tensor" in str(each.type) for each in (*schema.arguments, *schema.returns))
        and bool(schema.returns or schema.is_mutable)
        and not any(
            re.search("file|path|dir", a.name) for a in schema.arguments if "str" in str(a.type)
        )
    )


def _tags(schema: torch.FunctionSchema) -> list[torch.Tag]:
    packet = getattr(torch.ops.aten, schema.name.partition("::")[2])
    return list(getattr(packet, schema.overload_name or "default").tags)
