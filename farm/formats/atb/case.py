"""One ATB row."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from farm.cases.inputs import Input
from farm.cases.model import Case, CaseFile, Tags
from farm.cases.specs import TensorSpec
from farm.operators.status import Ending
from farm.socs import Soc

COLUMNS = (
    "CaseNum",
    "CaseName",
    "OpName",
    "OpParam",
    "InNum",
    "InDType",
    "InFormat",
    "InShape",
    "OutNum",
    "OutDType",
    "OutFormat",
    "OutShape",
    "DataGenType",
    "DataGenRange",
    "InTensorFile",
    "OutTensorFile",
    "TestType",
    "TestLevel",
    "FromModel",
    "SocVersion",
    "ExpectedError",
)

UNSTATED_SOCS = frozenset(soc for soc in Soc if soc.has.unstated)
"""What an empty SocVersion stands for."""

_MULTI_CARD = ("AllGather", "AllReduce", "AllToAll", "Broadcast", "LinearParallel", "ReduceScatter")


@dataclass(frozen=True, slots=True, kw_only=True)
class AtbCase(Case):
    format: ClassVar[str] = "atb"

    params_json: str
    inputs: tuple[Input, ...]
    outputs: tuple[TensorSpec, ...] | None
    """None leaves them to shape inference. With no outputs, the inputs are compared."""
    output_files: tuple[CaseFile | None, ...]
    socs: frozenset[Soc]
    expected: Ending
    cells: tuple[str, ...]
    """The cells as they were written, in the order of COLUMNS."""

    def cell(self, column: str) -> str:
        return self.cells[COLUMNS.index(column)]

    def definition(self) -> dict[str, str]:
        return {column: cell for column, cell in zip(COLUMNS, self.cells, strict=True) if cell}

    @property
    def tags(self) -> Tags:
        return tags_of(self.definition())

    def applies_to(self, soc: Soc) -> bool:
        return soc in self.socs

    @property
    def dtype(self) -> str | None:
        return self.inputs[0].spec.dtype.value if self.inputs else None

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tensor.spec.shape for tensor in self.inputs)

    @property
    def params(self) -> dict[str, Any]:
        """Returns a new copy each time, so that no plugin can change the case."""
        params: dict[str, Any] = json.loads(self.params_json)
        return params

    @property
    def expected_error(self) -> str:
        return str(self.expected)

    @property
    def ranks(self) -> int:
        size = self.params.get("rankSize") if self.op.startswith(_MULTI_CARD) else 1
        return int(size) if isinstance(size, int | float) and 1 < size < 1 << 31 else 1


def tags_of(cells: Mapping[str, str]) -> Tags:
    stated = {column: cell for column, cell in cells.items() if cell.lower() != "nan"}
    return Tags(stated.get("TestType", "Function"), *map(stated.get, ("TestLevel", "FromModel")))
