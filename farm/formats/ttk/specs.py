"""What TTK's plugins give an API: its reference, its tolerances or its inputs."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from farm.errors import FarmError
from farm.execution.user_code import UserFile
from farm.formats.ttk import plugin_files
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


def find(case: TtkCase, plugins: Sequence[UserFile]) -> Spec:
    """A table comes before the naming convention, and an earlier plugin before a later one.

    A plugin is loaded only if it names the API, so one that fails costs only its own rows.
    """
    words = case.op.replace(".", "_").split("_")
    conventional = "".join(map(str.capitalize, words)) + plugin_files.SPEC_SUFFIX
    for plugin in _serving(case.op, plugins):
        if members := _listed(case, plugin):
            return Spec(members, plugin.path)
    for plugin in _serving(conventional, plugins):
        if inspect.isclass(members := vars(plugin.load_for_case()).get(conventional)):
            return Spec(members, plugin.path)
    return Spec()


def _serving(name: str, plugins: Sequence[UserFile]) -> Iterator[UserFile]:
    for plugin in plugins:
        served = plugin_files.names_served(plugin.path)
        if served is None or name in served:
            yield plugin


def _listed(case: TtkCase, plugin: UserFile) -> type | None:
    """Returns the class of `__spec__`, completed from `__golden__` and `__input__`."""
    defined = vars(plugin.load_for_case())

    def entry(table: str, *keys: str) -> Any:
        value = defined.get(table)
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        found = defined.get(value) if isinstance(value, str) else value
        if value is not None and not (inspect.isclass if table == "__spec__" else callable)(found):
            kind = "class" if table == "__spec__" else "function"
            raise FarmError(f"{plugin.path}: {table} names no {kind} for {case.op}")
        return found

    members: type | None = entry("__spec__", case.op)
    functions = {
        member: staticmethod(function)
        for member, table in (("golden", "__golden__"), ("customize_inputs", "__input__"))
        if not getattr(members, member, None)
        and (function := entry(table, case.mode.value, case.op))
    }
    return type("Listed", (members or object,), functions) if functions else members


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
        "use_torch": True,
        "scalar_dtypes": tuple(case.scalar_dtypes),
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
