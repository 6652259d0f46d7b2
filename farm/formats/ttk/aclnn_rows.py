"""Binding an aclnn row to its operator's C parameters, as TTK does."""

from itertools import count
from typing import Any, NoReturn

import torch

from farm.errors import Unsupported
from farm.execution.apis.names import Api
from farm.execution.apis.signatures import Overload, Parameter
from farm.formats.ttk import inputs
from farm.formats.ttk.binding import Binding, FromSlots
from farm.formats.ttk.case import Operand, TtkCase
from farm.formats.ttk.cells import DEFAULT_RANGE
from farm.formats.ttk.values import coerced, torch_dtype
from farm.providers.aclnn.headers import SCALAR, SCALARS, TENSORS, CParameter, Prototype
from farm.providers.aclnn.values import BASE_LAYOUTS
from farm.providers.described import Argument, DescribedCall, InputTensor
from farm.tensors.draws import Draws


def bind(prototype: Prototype, case: TtkCase, stream: Draws) -> Binding:
    """Tensors take the slots in order, outputs too. Other parameters take attributes by name."""
    takers = [each for each in prototype.parameters if each.takes_tensors]
    if len(takers) != len(case.slots):
        raise Unsupported(f"the row's {len(case.slots)} tensors do not fit {prototype}")
    if private := {operand.format for operand in case.operands} - BASE_LAYOUTS:
        raise Unsupported(f"only TTK lays a tensor out as {min(private)}")
    outputs = case.output_slots or [*map(takers.index, prototype.named_outputs or takers[-1:])]
    results = tuple(slot for slot in outputs if not case.slots[slot].absent)
    binder = _RowBinder(case, prototype, results, stream)
    arguments = [binder.argument(each) for each in prototype.parameters]
    parameters = tuple(
        Parameter(each.name, written=each.is_in_place or each in [takers[slot] for slot in results])
        for each in prototype.parameters
    )
    overload = Overload(parameters, returns=False)
    return Binding(
        Api(case.op, _no_function, (overload,)),
        overload,
        binder.given,
        binder.contents,
        results,
        tuple(name for name in case.attributes if name not in binder.given),
        described=DescribedCall(arguments),
    )


def _no_function(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise Unsupported("an aclnn row names no torch function")


class _RowBinder:
    def __init__(
        self, case: TtkCase, prototype: Prototype, results: tuple[int, ...], stream: Draws
    ) -> None:
        self._case, self._prototype, self._results, self._stream = case, prototype, results, stream
        self._slots, self._tensors, self._scalars = count(), count(), count()
        self.given: dict[str, Any] = {}
        self.contents: dict[int, Any] = {}

    def argument(self, parameter: CParameter) -> Argument:
        name, attributes = parameter.name, self._case.attributes
        if parameter.takes_tensors:
            return self._of_slot(parameter, next(self._slots))
        dtypes: list[torch.dtype] = []
        value = coerced(attributes.get(name), Parameter(name, "str" * (parameter.type == "char*")))
        if parameter.type == SCALAR:
            value = self._scalar(value, dtypes)
        elif parameter.type == SCALARS:
            value = [self._scalar(each, dtypes) for each in self._listed(value)]
        elif name not in attributes and not parameter.is_optional:
            raise Unsupported(f"the row gives no {name}, so it does not fit {self._prototype}")
        self.given[name] = value
        return Argument(name, value, dtypes)

    def _of_slot(self, parameter: CParameter, index: int) -> Argument:
        slot, name = self._case.slots[index], parameter.name
        if slot.absent:
            self.given[name] = None
            return Argument(name, None)
        as_list = parameter.type == TENSORS or len(slot.operands) > 1
        self.given[name] = FromSlots((index,), as_list)
        if name in self._case.attributes:
            self.contents[index] = self._case.attributes[name]
        marks = [
            each
            and InputTensor(next(self._tensors), each.shape, each.format, index in self._results)
            for each in slot.operands
        ]
        return Argument(name, marks if as_list else marks[0])

    def _listed(self, value: Any) -> list[Any]:
        """A list of scalars without an attribute takes as many as the first tensor list has."""
        lengths = (len(slot.operands) for slot in self._case.slots if slot.is_list)
        return value if isinstance(value, list) else [value] * next(lengths, 1)

    def _scalar(self, value: Any, dtypes: list[torch.dtype]) -> Any:
        """Returns the next scalar, rounded to its dtype, and adds that dtype to `dtypes`."""
        place = next(self._scalars)
        name, span = (
            stated[min(place, len(stated) - 1)] if stated else None
            for stated in (self._case.scalar_dtypes, self._case.scalar_ranges)
        )
        if not isinstance(name, str):
            return value
        dtypes.append(torch_dtype(name))
        if value is None:
            operand = Operand(name, (), values=span if isinstance(span, tuple) else DEFAULT_RANGE)
            return inputs.generate(operand, self._stream.fork("scalar", place), "uniform").item()
        return torch.tensor(value, dtype=dtypes[-1]).item() if isinstance(value, float) else value
