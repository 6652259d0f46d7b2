"""One TTK row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from farm.cases import identity
from farm.cases.model import Case, Kind
from farm.cases.specs import Shape
from farm.enums import StrEnum
from farm.formats.ttk.cells import DEFAULT_RANGE, Number
from farm.formats.ttk.literals import plain
from farm.socs import Soc

ACLNN_PROVIDER = "aclnn"

OTHER_FRAMEWORKS = ("tf", "onnx")
"""Their e2e rows are not torch's, so only TTK itself can run them."""


class TtkMode(StrEnum):
    """TTK's subcommands."""

    E2E = "e2e"
    ACLNN = "aclnn"
    KERNEL = "kernel"
    GEIR = "geir"


@dataclass(frozen=True, slots=True)
class View:
    """Where a tensor's elements lie in a buffer. Strides and offset count elements."""

    storage: Shape
    strides: Shape
    offset: int


@dataclass(frozen=True, slots=True)
class Operand:
    dtype: str
    shape: Shape
    format: str = "ND"
    values: tuple[Number, ...] = DEFAULT_RANGE
    """The ends of its range, and then any further values to plant."""
    view: View | None = None
    """None for a contiguous tensor that fills its buffer."""

    @property
    def storage(self) -> Shape:
        return self.view.storage if self.view else self.shape

    @property
    def elements(self) -> int:
        return math.prod(self.storage)


@dataclass(frozen=True, slots=True)
class TensorSlot:
    """One tensor parameter. A None is an optional tensor that is left out."""

    operands: tuple[Operand | None, ...]
    is_list: bool = False

    @property
    def absent(self) -> bool:
        return not self.is_list and self.operands == (None,)


@dataclass(frozen=True, slots=True)
class Tolerance:
    rtol: float | None = None
    ptol: float | None = None
    """The share of elements that may be bad."""
    atol: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class TtkCase(Case):
    format: ClassVar[str] = "ttk"

    mode: TtkMode
    cells: tuple[tuple[str, str], ...]
    """Each column that TTK knows and the row fills, as written."""
    enabled: bool = True
    socs: frozenset[Soc] = frozenset(Soc)
    # These two may hold NaN, so cases are compared by their cells.
    slots: tuple[TensorSlot, ...] = field(default=(), compare=False)
    attributes: Mapping[str, Any] = field(default_factory=dict, compare=False)
    output_slots: tuple[int, ...] = ()
    inplace_slots: tuple[int, ...] = ()
    scalar_dtypes: tuple[str | None, ...] = ()
    scalar_ranges: tuple[tuple[Number, ...] | None, ...] = field(default=(), compare=False)
    golden_api: str | None = None
    tolerances: tuple[Tolerance, ...] = ()
    """By output. A lone one serves them all."""
    multi_device: bool = False
    calls_aclnn: bool = False
    """An aclnn row that the farm's own provider runs, in place of TTK."""

    def definition(self) -> dict[str, str]:
        kind = {"kind": self.kind.value} if self.kind is Kind.PERF else {}
        return dict(self.cells) | kind | ({"runner": ACLNN_PROVIDER} if self.calls_aclnn else {})

    def applies_to(self, soc: Soc) -> bool:
        return soc in self.socs

    @property
    def operands(self) -> list[Operand]:
        return [operand for slot in self.slots for operand in slot.operands if operand]

    @property
    def inputs(self) -> list[Operand]:
        slots = (slot for index, slot in enumerate(self.slots) if index not in self.output_slots)
        return [operand for slot in slots for operand in slot.operands if operand]

    @property
    def dtype(self) -> str | None:
        return next((operand.dtype for operand in self._described), None)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(operand.shape for operand in self._described)

    @property
    def params(self) -> dict[str, Any]:
        params: dict[str, Any] = plain(self.attributes)
        return params

    @property
    def provider(self) -> str | None:
        ours = self.mode is TtkMode.E2E and self.op.partition(".")[0] not in OTHER_FRAMEWORKS
        return None if ours or self.calls_aclnn else "ttk"

    @property
    def _described(self) -> list[Operand]:
        """The inputs; or, where every tensor is also an output, those."""
        return self.inputs or self.operands


def without_ttk(case: Case) -> Case:
    """Gives an aclnn row to the farm's own provider. Other cases stay as they are."""
    if isinstance(case, TtkCase) and case.mode is TtkMode.ACLNN:
        return replace(case, calls_aclnn=True)
    return case


def as_perf(case: Case) -> Case:
    """A TTK row as a perf case, which is checked and then timed. Other cases stay as they are."""
    if not isinstance(case, TtkCase) or case.kind is Kind.PERF:
        return case
    return replace(case, kind=Kind.PERF, case_id=identity.case_id(case.case_id, Kind.PERF.value))
