"""One ATB row."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from farm.cases.atb.status import Ending
from farm.cases.model import Case, CaseFile, Locate, Source
from farm.cases.specs import TensorSpec
from farm.enums import StrEnum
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

UNSTATED_SOCS = frozenset(Soc) - {Soc.ASCEND_910A, Soc.ASCEND_310B}
"""What an empty SocVersion stands for."""

_MULTI_CARD = ("AllGather", "AllReduce", "AllToAll", "Broadcast", "LinearParallel", "ReduceScatter")


class Fill(StrEnum):
    """The DataGenType column."""

    RANDOM = "random"
    ZERO = "zero"
    ONE = "one"
    CUSTOMIZE = "customize"


@dataclass(frozen=True, slots=True)
class Input:
    spec: TensorSpec
    fill: Fill = Fill.CUSTOMIZE
    low: float = -5
    high: float = 5
    file: CaseFile | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class AtbCase(Case):
    format: ClassVar[str] = "atb"
    runner: ClassVar[str] = "farm.execution.atb:run"

    params_json: str
    inputs: tuple[Input, ...]
    outputs: tuple[TensorSpec, ...] | None
    """None leaves them to shape inference. With no outputs, the inputs are compared."""
    output_files: tuple[CaseFile | None, ...]
    socs: frozenset[Soc]
    expected: Ending
    cells: tuple[str, ...]
    """As written, in the order of COLUMNS."""

    def cell(self, column: str) -> str:
        return self.cells[COLUMNS.index(column)]

    def definition(self) -> dict[str, str]:
        return {column: cell for column, cell in zip(COLUMNS, self.cells, strict=True) if cell}

    @classmethod
    def restore(
        cls, definition: Mapping[str, Any], source: Source, line: int, locate: Locate
    ) -> AtbCase:
        from farm.cases.atb.row import parse_row

        return parse_row(definition, source, line, locate)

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
        """A new copy each time, so that no plugin can change the case."""
        params: dict[str, Any] = json.loads(self.params_json)
        return params

    @property
    def expected_error(self) -> str:
        return str(self.expected)

    @property
    def ranks(self) -> int:
        size = self.params.get("rankSize") if self.op.startswith(_MULTI_CARD) else 1
        return int(size) if isinstance(size, int | float) and 1 < size < 1 << 31 else 1
