"""One ATK case."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from farm.cases.model import Case, Kind
from farm.cases.specs import Shape
from farm.enums import StrEnum
from farm.formats.atk.ranges import RangeForm, ValueRange
from farm.formats.atk.standards import Standard

FUNCTION = "function"
"""The `api_type` of a case whose reference is the torch function that it names."""


class InputType(StrEnum):
    TENSOR = "tensor"
    SCALAR = "scalar"
    ATTR = "attr"


@dataclass(frozen=True, slots=True)
class Item:
    """One tensor or one value."""

    dtype: str
    values: ValueRange
    shape: Shape = ()
    layout: str | None = None


@dataclass(frozen=True, slots=True)
class AtkInput:
    """One argument."""

    name: str
    """Empty for a positional one."""
    type: InputType
    items: tuple[Item, ...]
    container: str | None = None
    """`list` or `tuple`, or None for a single item."""

    @property
    def is_layout(self) -> bool:
        """It names the tensors' formats for an executor, and is no argument of the operator."""
        dtype = self.items[0].dtype
        return dtype == "non_param" or (dtype == "string" and self.name == "format")

    @property
    def tensors(self) -> list[Item]:
        present = (item for item in self.items if item.values.form is not RangeForm.ABSENT)
        return list(present) if self.type is InputType.TENSOR else []


@dataclass(frozen=True, slots=True, kw_only=True)
class AtkCase(Case):
    format: ClassVar[str] = "atk"

    text: str
    """The JSON object, with only the keys that the farm reads."""
    number: int
    """Its `id` in the file."""
    function: str
    """Its `name`: a torch function, or a label for its executor."""
    api_type: str
    adapter: str | None
    inputs: tuple[AtkInput, ...]
    standard: Standard
    result: int | str | None = None
    """Its `outputs`: the position or keyword of the tensor that an in-place call changes."""

    def definition(self) -> dict[str, Any]:
        executor = {"executor": self.files[0].name} if self.files else {}
        kind = {"kind": self.kind.value} if self.kind is Kind.PERF else {}
        return {**json.loads(self.text), **executor, **kind}

    @property
    def where(self) -> str:
        return f"{self.source.path}:{self.line}: id {self.number}"

    @property
    def tensors(self) -> list[Item]:
        return [item for each in self.inputs for item in each.tensors]

    @property
    def updated(self) -> set[int]:
        """The places among `tensors` of those that the names mark as changed in place."""
        owners = [each for each in self.inputs for _ in each.tensors]
        return {
            place
            for place, each in enumerate(owners)
            if each.name.endswith("Ref") or (each is owners[0] and "Inplace" in self.op)
        }

    @property
    def dtype(self) -> str | None:
        return next((item.dtype for item in self.tensors), None)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(item.shape for item in self.tensors)

    @property
    def params(self) -> Mapping[str, Any]:
        """A value that is drawn is shown as its range."""
        params = {}
        for position, each in enumerate(self.inputs):
            if each.type is not InputType.TENSOR:
                values = [_shown(item.values) for item in each.items]
                params[each.name or f"arg{position}"] = values if each.container else values[0]
        return params


def _shown(values: ValueRange) -> Any:
    shown = [str(v) if isinstance(v, float) and not math.isfinite(v) else v for v in values.values]
    if values.form is RangeForm.ABSENT:
        return None
    return shown[0] if values.form is RangeForm.CONSTANT else {values.form.value: shown}
