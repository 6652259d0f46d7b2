"""TTK's spec plugins: a class for each API, with its reference, tolerances or inputs."""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from farm.errors import FarmError
from farm.formats.ttk.binding import Binding, Tensors
from farm.formats.ttk.case import TtkCase

_UNUSED_HOOKS = ("compare", "pre_compare", "npu_preprocess")


@dataclass(frozen=True)
class Spec:
    members: type | None = None
    path: Path | None = None

    def get(self, member: str) -> Any:
        return getattr(self.members, member, None)

    @property
    def version(self) -> str:
        return _digest(self.path)

    @property
    def unused_hooks(self) -> list[str]:
        return [hook for hook in _UNUSED_HOOKS if self.get(hook)]


def find(api_name: str, plugins: Sequence[ModuleType]) -> Spec:
    """`__spec__` comes before the naming convention, and an earlier plugin before a later."""
    conventional = "".join(map(str.capitalize, api_name.replace(".", "_").split("_"))) + "TestSpec"
    for module in plugins:
        listed: object = module.__spec__
        if isinstance(listed, dict) and api_name in listed:
            members = vars(module).get(listed[api_name])
            if not inspect.isclass(members):
                raise FarmError(f"{path_of(module)}: __spec__ names no class for {api_name}")
            return Spec(members, path_of(module))
    for module in plugins:
        if inspect.isclass(members := vars(module).get(conventional)):
            return Spec(members, path_of(module))
    return Spec()


def path_of(plugin: ModuleType) -> Path:
    return Path(str(plugin.__file__))


def call(
    hook: Callable[..., Any], binding: Binding, tensors: Tensors, case: TtkCase, **context: Any
) -> Any:
    """Feeds a function, or a class's `__init__` and `__call__`, what each declares."""
    values = binding.values(tensors, "cpu")
    positional = {
        parameter.name: values.get(parameter.name, parameter.default)
        for parameter in binding.overload.parameters
        if not parameter.keyword_only
    }
    named = {
        "testcase_name": case.name,
        "backend": "cpu",
        "use_numpy": False,
        "tensor_dtypes": _column(case, "dtype"),
        "tensor_formats": _column(case, "format"),
        "input_ranges": _column(case, "values"),
        **context,
        **case.attributes,
        **values,
    }
    if "self" in named:
        named.setdefault("input", named.pop("self"))
    if inspect.isclass(hook):
        hook = _fed(hook, positional, named)
    return _fed(hook, positional, named)


def _fed(function: Callable[..., Any], positional: dict[str, Any], named: Mapping[str, Any]) -> Any:
    """A parameter gets the value of its name, or else the one at its position."""
    args, by_position, rest = [], list(positional.values()), dict(named)
    kwargs: dict[str, Any] = {}
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        name = parameter.name
        if parameter.kind is parameter.VAR_POSITIONAL:
            args += by_position[index:]
        elif parameter.kind is parameter.VAR_KEYWORD:
            kwargs |= rest
        elif parameter.kind is parameter.KEYWORD_ONLY:
            kwargs |= {name: rest.pop(name)} if name in rest else {}
        elif name in rest or name in positional:
            args.append(rest.pop(name, positional.get(name)))
        elif index < len(by_position):
            args.append(by_position[index])
        elif parameter.default is not parameter.empty:
            args.append(parameter.default)
        else:
            raise FarmError(f"{function.__qualname__} takes {name}, which the row does not give")
    return function(*args, **kwargs)


def _column(case: TtkCase, field: str) -> tuple[Any, ...]:
    groups = [tuple(each and getattr(each, field) for each in slot.operands) for slot in case.slots]
    return tuple(g if slot.is_list else g[0] for g, slot in zip(groups, case.slots, strict=True))


@cache
def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]
