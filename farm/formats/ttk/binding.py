"""Which parameter each of a row's slots and attributes goes to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from torch import Tensor

from farm.errors import BadCell
from farm.execution.apis.names import Api
from farm.execution.apis.signatures import REQUIRED, Overload, Parameter
from farm.formats.ttk.case import TtkCase
from farm.formats.ttk.values import coerced, fits
from farm.providers.described import DescribedCall
from farm.spelling import is_near_miss

Tensors = Sequence[Sequence[Tensor | None]]
"""A row's tensors by slot."""

_ALSO_CALLED = {"self": "input", "size": "shape"}
"""Names in schemas, and in torch's documentation."""


class FromSlots(NamedTuple):
    """An argument that is made of the row's tensors."""

    slots: tuple[int, ...]
    as_list: bool

    def among(self, tensors: Tensors) -> Any:
        found = [tensor for slot in self.slots for tensor in tensors[slot]]
        return found if self.as_list else found[0]


@dataclass(frozen=True)
class Binding:
    api: Api
    overload: Overload
    given: Mapping[str, Any]
    """By parameter: a value, or the slots that fill it."""
    contents: Mapping[int, Any]
    """By slot: the values of a tensor that an attribute names."""
    results: tuple[int, ...]
    """The slots that hold the result afterwards. Without any, it is returned."""
    withheld: tuple[str, ...]
    """Attributes that name no parameter."""
    described: DescribedCall | None = None
    """Only an aclnn row has this."""

    @property
    def written(self) -> list[int]:
        """The input slots that the schema says are written to."""
        arguments = (self.given.get(p.name) for p in self.overload.parameters if p.written)
        return [slot for each in arguments if isinstance(each, FromSlots) for slot in each.slots]

    def check_spelling(self) -> None:
        """Raises BadCell for a withheld attribute that nearly names one of the parameters."""
        for name, parameter in product(self.withheld, self.overload.parameters):
            is_unset = parameter.is_tensor or parameter.name not in self.given
            if is_unset and is_near_miss(name, parameter.name) and len(name + parameter.name) > 4:
                cause = f"{self.api.name} has no parameter {name}; did you mean {parameter.name}?"
                raise BadCell("attributes", cause)

    def values(self, tensors: Tensors, device: str) -> dict[str, Any]:
        """By parameter, in their order. A result always belongs on `device`."""
        values = {
            name: each.among(tensors) if isinstance(each, FromSlots) else each
            for name, each in self.given.items()
        }
        is_factory = not any(isinstance(each, FromSlots) for each in self.given.values())
        takes_device = any(p.name == "device" for p in self.overload.parameters)
        return values | (
            {"device": device} if "device" in values or (is_factory and takes_device) else {}
        )

    def arguments(self, tensors: Tensors, device: str) -> tuple[list[Any], dict[str, Any]]:
        """What has a default goes by name, since only there do schemas and Python agree."""
        args, kwargs = [], self.values(tensors, device)
        for parameter in self.overload.parameters:
            if parameter.variadic:
                args += kwargs.pop(parameter.name)
            elif parameter.default is REQUIRED and not parameter.keyword_only:
                args.append(kwargs.pop(parameter.name))
        if outs := self.overload.outs:
            flat = FromSlots(self.results, as_list=True).among(tensors)
            each = [flat] if outs[0].is_list or len(flat) > len(outs) else flat
            if self.api.names_outs:
                kwargs |= {out.name: tensor for out, tensor in zip(outs, each, strict=True)}
            else:
                kwargs["out"] = each[0] if len(outs) == 1 else tuple(each)
        return args, kwargs


def bind(api: Api, case: TtkCase, *, with_outs: bool = True) -> Binding:
    """The overload that uses the most attributes, and then the one that their types fit best."""
    attempts, problems = [], []
    for overload in api.overloads:
        for preference, slots, results in _readings(api, overload, case, with_outs):
            attempt = _Attempt(case, overload, slots)
            try:
                binding = attempt.binding(api, results)
            except BadCell as problem:
                problems.append((attempt.matched, problem))
                continue
            if overload.outs or api.in_place or set(results) <= set(binding.written):
                rank = (attempt.matched, preference, -attempt.misfits, -attempt.omitted)
                attempts.append((rank, binding))
    if attempts:
        return max(attempts, key=lambda attempt: attempt[0])[1]
    if not problems:
        raise BadCell("output_tensor_indexes", f"{api.name} needs other outputs than the row's")
    column, cause = max(problems, key=lambda problem: problem[0])[1].args
    raise BadCell(column, f"{api.name} {cause}")


def _readings(
    api: Api, overload: Overload, case: TtkCase, with_outs: bool
) -> Iterator[tuple[int, list[int], tuple[int, ...]]]:
    """What the output slots may be: a preference, the slots to pass, and the results' slots."""
    every = list(range(len(case.slots)))
    inputs = [slot for slot in every if slot not in case.output_slots]
    outputs = tuple(slot for slot in case.output_slots if not case.slots[slot].absent)
    count = sum(len(case.slots[slot].operands) for slot in outputs)
    if overload.outs:
        many = len(overload.outs) == 1 and (overload.outs[0].is_list or not overload.outs[0].type)
        if with_outs and (count == len(overload.outs) or (count and many)):
            yield 2, inputs, outputs
        return
    if outputs:
        yield 1, every, outputs  # Inputs that are written to.
    yield 0, inputs, ()  # Declared only, as TTK allows.
    if outputs and not with_outs:
        yield -1, every, ()  # The reference of an in-place call need not be one itself.


class _Attempt:
    def __init__(self, case: TtkCase, overload: Overload, slots: list[int]) -> None:
        self._case, self._overload, self._queue = case, overload, list(slots)
        self._unused = dict(case.attributes)
        self._given: dict[str, Any] = {}
        self._contents: dict[int, Any] = {}
        self.matched = self.misfits = self.omitted = 0

    def binding(self, api: Api, results: tuple[int, ...]) -> Binding:
        for parameter in self._overload.parameters:
            self._fill(parameter)
        if surplus := [slot for slot in self._queue if not self._case.slots[slot].absent]:
            raise BadCell("tensor_view_shapes", f"has no parameter for slot {surplus[0]}")
        withheld = tuple(name for name in self._unused if name != "CubeMathType")
        return Binding(api, self._overload, self._given, self._contents, results, withheld)

    def _fill(self, parameter: Parameter) -> None:
        names = (parameter.name, _ALSO_CALLED.get(parameter.name))
        key = next((name for name in names if name in self._unused), None)
        takes_slot = parameter.is_tensor or (not parameter.type and key is None)
        if parameter.variadic:
            self._take(parameter, len(self._queue), as_list=True)
        elif takes_slot and self._queue:
            self._fill_tensor(parameter, key)
        elif key:
            self._given[parameter.name] = value = coerced(self._use(key), parameter)
            self.misfits += not fits(value, parameter)
        elif parameter.default is REQUIRED:
            self._omit(parameter)

    def _fill_tensor(self, parameter: Parameter, key: str | None) -> None:
        index = self._queue[0]
        slot = self._case.slots[index]
        if slot.absent:
            del self._queue[0]
            self._fill_absent(parameter, key)
            return
        if parameter.is_list and not slot.is_list:
            self._take(parameter, len(self._queue), as_list=True)
            self.misfits += 1
        elif parameter.is_list or len(slot.operands) == 1:
            self._take(
                parameter, 1, as_list=parameter.is_list or (slot.is_list and not parameter.type)
            )
            self.misfits += slot.is_list != parameter.is_list
        elif parameter.type == "tensor":
            raise BadCell("tensor_view_shapes", f"takes one tensor as {parameter.name}, not a list")
        else:
            self._take(parameter, 1, as_list=True)
        if key:
            self._contents[index] = self._use(key)

    def _fill_absent(self, parameter: Parameter, key: str | None) -> None:
        if key:
            self._given[parameter.name] = coerced(self._use(key), parameter)
        elif parameter.default is REQUIRED:
            self._omit(parameter)

    def _take(self, parameter: Parameter, count: int, *, as_list: bool) -> None:
        self._given[parameter.name] = FromSlots(tuple(self._queue[:count]), as_list)
        del self._queue[:count]

    def _use(self, key: str) -> Any:
        self.matched += 1
        return self._unused.pop(key)

    def _omit(self, parameter: Parameter) -> None:
        if not parameter.nullable:
            column = "tensor_view_shapes" if parameter.is_tensor else "attributes"
            raise BadCell(column, f"needs {parameter.name}, which the row does not give")
        self._given[parameter.name] = None
        self.omitted += 1
