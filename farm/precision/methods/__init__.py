"""Comparison methods. Each chooses the rule and the tolerances for an output; none needs torch."""

from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, TypeVar

from pydantic import ValidationError

from farm.errors import FarmError
from farm.precision.comparison import Comparison
from farm.precision.rule import PrecisionType
from farm.registry import Registry
from farm.settings import Section

Options = Mapping[str, float | str]


class Output(NamedTuple):
    """What a method may base its choice on."""

    dtype: str
    """The name that torch gives the dtype, or `hifloat8`."""
    shape: tuple[int, ...]
    precision_type: PrecisionType
    reduction: int | None
    has_third_party: bool

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint", "bool"))


class Method(Section):
    """Its fields are the options that a job or a row may set."""

    name: ClassVar[str]
    needs_third_party: ClassVar[bool] = False

    def comparison(self, output: Output) -> Comparison:
        raise NotImplementedError


METHODS: Registry[type[Method]] = Registry("comparison method", __name__)

_ALIASES: dict[str, str] = {}

M = TypeVar("M", bound=type[Method])


def method(name: str, *aliases: str) -> Callable[[M], M]:
    def register(cls: M) -> M:
        cls.name = name
        METHODS.add(name, cls)
        _ALIASES.update({_key(alias): name for alias in (name, *aliases)})
        return cls

    return register


def named(name: str) -> type[Method]:
    """Finds a method by its name or an alias, in upper or lower case, with `-` or `_`."""
    return METHODS.find(name) or METHODS[_ALIASES.get(_key(name), name)]


def is_built_in(name: str) -> bool:
    return named(name).__module__.startswith(f"{__name__}.")


def configured(name: str, options: Options) -> Method:
    kind = named(name)
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        problem = error.errors()[0]
        option = problem["loc"][0]
        if problem["type"] != "extra_forbidden":
            raise FarmError(f"option {option} of {kind.name}: {problem['msg']}") from None
        known = ", ".join(kind.model_fields) or "none"
        raise FarmError(f"{kind.name} has no option {option!r}; it has {known}") from None


def check(method: str | None, options: Options, has_third_party: bool) -> None:
    """Refuses, before a sweep, what would make each of its comparisons fail."""
    if method is None:
        if options:
            raise FarmError("tolerances belong to one method; name it with `compare`")
    elif configured(method, options).needs_third_party and not has_third_party:
        raise FarmError(f"{method} needs a third party: a second result to measure ours against")


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")
