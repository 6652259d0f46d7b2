"""Which C parameter each of a case's arguments and results goes to."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch

from farm.errors import Unsupported, shown
from farm.providers.aclnn import values
from farm.providers.aclnn.headers import TENSOR, CParameter, Prototype
from farm.providers.described import Argument, DescribedCall, InputTensor, OutputTensor

_LAST_OUTPUT_NAMES = ("result", "y", "z", "gradInput")


class Bound(NamedTuple):
    parameter: CParameter
    value: Any
    """As in an Argument, or else the OutputTensor or the list of them that the call fills."""
    dtypes: Sequence[torch.dtype] = ()
    is_result: bool = False


class _Step(NamedTuple):
    bound: Bound
    arguments: int
    results: int
    """How many of each it uses up."""
    score: int


def bind(prototype: Prototype, call: DescribedCall) -> list[Bound]:
    """Keeps the order of the arguments and of the results. Raises Unsupported if they do not fit.

    Headers do not mark outputs, so every way to interleave the two is tried, and the names of
    the parameters choose among the ways that fit.
    """
    if odd := [each for each in prototype.parameters if not values.is_known(each.type)]:
        raise Unsupported(f"{prototype.api} takes {odd[0]}, a type that the farm cannot pass")
    return _Binder(prototype, call).best()


class _Binder:
    def __init__(self, prototype: Prototype, call: DescribedCall) -> None:
        self._prototype, self._parameters = prototype, prototype.parameters
        self._arguments, self._results = list(call.arguments), list(call.results)
        order = [_key(each.name) for each in self._parameters]
        if all(_key(each.name) in order for each in self._arguments):
            self._arguments.sort(key=lambda each: order.index(_key(each.name)))
        last = [each for each in self._parameters if each.takes_tensors][-1:]
        self._outputs = [each for each in prototype.named_outputs if not each.is_in_place]
        self._outputs += [each for each in last if each.name in _LAST_OUTPUT_NAMES]

    def best(self) -> list[Bound]:
        @cache
        def rest(place: int, argument: int, result: int) -> tuple[int, list[Bound]] | None:
            if place == len(self._parameters):
                used_up = (argument, result) == (len(self._arguments), len(self._results))
                return (0, []) if used_up else None
            ways = [
                (step.score + tail[0], [step.bound, *tail[1]])
                for step in self._steps(place, argument, result)
                if (tail := rest(place + 1, argument + step.arguments, result + step.results))
            ]
            return max(ways, key=lambda way: way[0], default=None)

        if found := rest(0, 0, 0):
            return found[1]
        given = ", ".join(map(_described, self._arguments))
        results = f" with {len(self._results)} result(s)" if self._results else ""
        raise Unsupported(f"the arguments ({given}){results} do not fit {self._prototype}")

    def _steps(self, place: int, argument: int, result: int) -> Iterator[_Step]:
        """Of steps that score alike, the first wins. So outputs come as late as they can."""
        parameter, results = self._parameters[place], self._results[result:]
        if argument < len(self._arguments):
            yield from self._passing(place, self._arguments[argument], results)
        if parameter.takes_tensors and results and not parameter.is_in_place:
            score = 2 * (parameter in self._outputs)
            if parameter.type == TENSOR:
                yield _Step(Bound(parameter, results[0], is_result=True), 0, 1, score)
            else:
                later = self._parameters[place + 1 :]
                share = len(results) // (1 + sum(each.type == parameter.type for each in later))
                for count in range(len(results), 0, -1):
                    bound = Bound(parameter, results[:count], is_result=True)
                    yield _Step(bound, 0, count, score + (count == share))
        if parameter.is_optional:
            yield _Step(Bound(parameter, None), 0, 0, -1)

    def _passing(
        self, place: int, argument: Argument, results: Sequence[OutputTensor | None]
    ) -> Iterator[_Step]:
        parameter = self._parameters[place]
        if not values.fits(argument.value, parameter.type):
            return
        is_named = _key(argument.name) == _key(parameter.name)
        listed = argument.value if isinstance(argument.value, list) else [argument.value]
        tensors = [each for each in listed if isinstance(each, InputTensor)]
        if parameter in self._outputs and not is_named:
            return
        bound = Bound(parameter, argument.value, argument.dtypes, any(t.written for t in tensors))
        yield _Step(bound, 1, 0, 3 * is_named)
        shapes = [each and each.shape for each in results[: len(tensors)]]
        if tensors and shapes == [each.shape for each in tensors]:
            is_marked = parameter.is_in_place or parameter in self._outputs
            if is_marked or not self._outputs:
                score = 3 * is_named + (2 if is_marked else -2 - place)
                yield _Step(bound._replace(is_result=True), 1, len(tensors), score)


def _key(name: str) -> str:
    return name.lower().replace("_", "").removesuffix("optional").removesuffix("ref")


def _described(argument: Argument) -> str:
    def text(value: Any) -> str:
        if isinstance(value, list) and any(isinstance(item, InputTensor) for item in value):
            return f"{len(value)} tensors"
        return "tensor" if isinstance(value, InputTensor) else shown(value)

    return f"{argument.name}{argument.name and '='}{text(argument.value)}"
