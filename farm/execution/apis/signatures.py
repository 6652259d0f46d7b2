"""What an API takes, whether a schema or a Python signature says so."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

REQUIRED: Any = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str = ""
    """The declared type, in lower case and without `Optional`.

    It is empty where nothing is declared.
    """
    default: Any = REQUIRED
    nullable: bool = False
    keyword_only: bool = False
    variadic: bool = False
    written: bool = False
    length: int = 1
    """A lone number is repeated to this length, where a list is wanted."""

    @property
    def is_tensor(self) -> bool:
        return "tensor" in self.type

    @property
    def is_list(self) -> bool:
        return bool(re.fullmatch(r"(list|sequence|tuple)\[[^|]*(\|none)?\]", self.type))


@dataclass(frozen=True)
class Overload:
    parameters: tuple[Parameter, ...]
    outs: tuple[Parameter, ...] = ()
    returns: bool = True

    def as_method(self) -> "Overload":
        """`aten::where` has `self` second, but `Tensor.where` has it first."""
        ordered = sorted(self.parameters, key=lambda parameter: parameter.name != "self")
        return replace(self, parameters=tuple(ordered))


def of_schema(schema: torch.FunctionSchema) -> Overload:
    parameters: list[Parameter] = []
    outs: list[Parameter] = []
    for argument in schema.arguments:
        declared = str(argument.real_type)
        parameter = Parameter(
            argument.name,
            _normalised(declared),
            argument.default_value if argument.has_default_value() else REQUIRED,
            nullable=declared.startswith("Optional"),
            keyword_only=argument.kwarg_only,
            written=bool(argument.alias_info and argument.alias_info.is_write),
            length=argument.N or 1,  # type: ignore[attr-defined]
        )
        is_out = parameter.written and parameter.keyword_only and not parameter.nullable
        (outs if is_out else parameters).append(parameter)
    return Overload(tuple(parameters), tuple(outs), bool(schema.returns))


def of_function(function: Callable[..., Any]) -> list[Overload]:
    """Returns an overload without `out`, and then one with it if the function takes it."""
    # `max_pool2d` and its kind only choose between two functions that take the same.
    choices = torch._jit_internal.boolean_dispatched
    while inspect.isfunction(function) and function in choices:
        function = choices[function]["if_false"]
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [Overload((Parameter("tensors", variadic=True),))]
    parameters = [_of_python(each) for each in declared if each.kind is not each.VAR_KEYWORD]
    inputs = tuple(parameter for parameter in parameters if parameter.name != "out")
    return [Overload(inputs), *(Overload(inputs, (p,)) for p in parameters if p.name == "out")]


def _of_python(parameter: inspect.Parameter) -> Parameter:
    annotation = parameter.annotation
    declared = "" if annotation in (REQUIRED, None, Any) else inspect.formatannotation(annotation)
    return Parameter(
        parameter.name,
        _normalised(declared),
        parameter.default,
        nullable=bool(re.search(r"Optional|None", declared)),
        keyword_only=parameter.kind is parameter.KEYWORD_ONLY,
        variadic=parameter.kind is parameter.VAR_POSITIONAL,
    )


def _normalised(declared: str) -> str:
    text = re.sub(r"""[\s'"]|\b(typing|torch|collections\.abc)\.""", "", declared).lower()
    return re.sub(r"^optional\[(.*)\]$", r"\1", text).removesuffix("|none")
