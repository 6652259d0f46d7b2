"""Variants of a case, made by rewriting its row. What runs is thus what a case file can say."""

import csv
import io
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from farm.cases.inputs import InputFill
from farm.cases.model import Case
from farm.cases.specs import DType, Shape
from farm.errors import BadCell, FarmError, Unsupported
from farm.formats.atb.case import COLUMNS, AtbCase
from farm.formats.base import FORMATS
from farm.formats.ttk import cells as ttk_cells
from farm.formats.ttk import columns as ttk_columns
from farm.formats.ttk import literals
from farm.formats.ttk.case import Operand, TtkCase, TtkMode, View
from farm.operators import rules
from farm.operators.base import OPERATORS
from farm.operators.checks import Refusal
from farm.operators.status import Stage
from farm.socs import Soc

C = TypeVar("C", bound=Case)
Cells = dict[str, str]

_HALVES = ("float16", "bfloat16")
_LEAST_SIZE = 9
"""A smaller number in a parameter is more likely an axis or a mode than a size."""


class Row(ABC, Generic[C]):
    """Each variant is None where the row would be illegal, or the same as before."""

    def __init__(self, case: C, soc: Soc) -> None:
        self.case, self.soc = case, soc
        self.cells: Cells = dict(case.definition())

    @property
    def shapes(self) -> Sequence[Shape]:
        return self.case.shapes

    @abstractmethod
    def reshaped(self, shapes: Sequence[Shape]) -> Case | None:
        """Tensor files no longer fit, so inputs are generated and the reference is computed."""

    @abstractmethod
    def in_float32(self) -> Case | None: ...

    @abstractmethod
    def of_ones(self) -> Case | None:
        """Indexes and lengths stay as they are."""

    @abstractmethod
    def as_file(self, name: str) -> str: ...

    def _with(self, changes: Mapping[str, str]) -> Case | None:
        files = {file.name: file.path for file in self.case.files}
        try:
            case = FORMATS[self.case.format].restore(
                self.cells | dict(changes),
                self.case.source,
                self.case.line,
                lambda n: Path(files[n]),
            )
        except BadCell:
            return None
        return None if case.case_id == self.case.case_id else case

    def _renaming(self, shapes: Sequence[Shape]) -> dict[int, int]:
        """Each length that has become one other length wherever it stood."""
        pairs = {
            pair
            for old, new in zip(self.shapes, shapes, strict=True)
            for pair in zip(old, new, strict=True)
        }
        olds = [old for old, _ in pairs]
        return {old: new for old, new in pairs if olds.count(old) == 1}


def row_of(case: Case, soc: Soc) -> Row[Any]:
    if isinstance(case, AtbCase) and case.expected.reaches(Stage.EXECUTE):
        return _AtbRow(case, soc)
    if isinstance(case, TtkCase):
        return _TtkRow(case, soc)
    raise FarmError("only an ATB or TTK row that executes its operator can be shrunk or probed")


class _AtbRow(Row[AtbCase]):
    _NO_FILES = (("InTensorFile", ""), ("OutTensorFile", ""))

    def reshaped(self, shapes: Sequence[Shape]) -> Case | None:
        renaming = self._renaming(shapes)
        changes = dict(self._NO_FILES, InShape=_atb_shapes(shapes))
        if (params := _resized(self.case.params, renaming)) != self.case.params:
            changes["OpParam"] = json.dumps(params, separators=(",", ":"))
        case = self._with(changes)
        if not isinstance(case, AtbCase):
            return None
        outputs = [_renamed(spec.shape, renaming) for spec in case.outputs or ()]
        if kind := OPERATORS.find(case.op):
            try:
                op = rules.create(kind, case.params, self.soc)
                inputs = [tensor.spec for tensor in rules.customized(op, case.inputs)]
                outputs = [spec.shape for spec in rules.infer(op, inputs)]
            except Refusal:
                return None
            except Unsupported:
                pass  # The provider may know a mode that our rules lack.
        return self._with(changes | {"OutShape": _atb_shapes(outputs)}) if case.outputs else case

    def in_float32(self) -> Case | None:
        sides = {"InDType": [t.spec for t in self.case.inputs], "OutDType": self.case.outputs}
        if not any(tensor.spec.dtype in _HALVES for tensor in self.case.inputs):
            return None
        changes = {
            column: ";".join(DType(_widened(spec.dtype)).atb_name for spec in specs)
            for column, specs in sides.items()
            if specs
        }
        return self._with(dict(self._NO_FILES) | changes)

    def of_ones(self) -> Case | None:
        fills = [InputFill.ONE if _is_data(t.spec.dtype) else t.fill for t in self.case.inputs]
        return self._with(dict(self._NO_FILES, DataGenType=";".join(fills)))

    def as_file(self, name: str) -> str:
        cells = self.cells | {"CaseNum": "1", "CaseName": name}
        return _csv({column: cells.get(column, "") for column in COLUMNS}, "|")


class _TtkRow(Row[TtkCase]):
    _NO_FILES = tuple((column, "") for column in ttk_columns.FILES)

    @property
    def shapes(self) -> Sequence[Shape]:
        """Of the outputs' slots too."""
        return [operand.shape for operand in self._operands]

    def reshaped(self, shapes: Sequence[Shape]) -> Case | None:
        renaming = self._renaming(shapes)
        column = "input_shapes" if self._is_kernel else "tensor_view_shapes"
        changes = dict(self._NO_FILES) | {column: self._cell(shapes)}
        if any(operand.view for operand in self._operands):
            views = list(map(_view_for, self._operands, shapes))
            changes["tensor_storage_shapes"] = self._cell(view.storage for view in views)
            changes["tensor_view_strides"] = self._cell(view.strides for view in views)
        for column in ("input_ori_shapes", "output_shapes", "output_ori_shapes"):
            if (text := self.cells.get(column, "")).startswith(("(", "[")):
                changes[column] = repr(_resized(literals.parse(text), renaming, least=2))
        for column in filter(self.cells.get, ttk_columns.ATTRIBUTES):
            attributes = ttk_cells.attributes(self.cells[column])
            if repr(resized := _resized(attributes, renaming)) != repr(attributes):
                changes[column] = repr(resized)
        return self._with(changes)

    def in_float32(self) -> Case | None:
        if not any(operand.dtype in _HALVES for operand in self._operands):
            return None
        column = "input_dtypes" if self._is_kernel else "tensor_dtypes"
        changes = {column: self._cell(_widened(operand.dtype) for operand in self._operands)}
        if text := self.cells.get("output_dtypes"):
            dtypes = ttk_cells.singles(text, lambda name: name and _widened(ttk_cells.dtype(name)))
            changes["output_dtypes"] = repr(tuple(dtypes))
        return self._with(dict(self._NO_FILES) | changes)

    def of_ones(self) -> Case | None:
        ranges = ((1, 1) if _is_data(o.dtype) else o.values for o in self._operands)
        return self._with(dict(self._NO_FILES, input_data_ranges=self._cell(ranges)))

    def as_file(self, name: str) -> str:
        cells = {"testcase_name": name} | {c: v for c, v in self.case.cells if c != "testcase_name"}
        return _csv(cells, ",")

    @property
    def _is_kernel(self) -> bool:
        return self.case.mode in (TtkMode.KERNEL, TtkMode.GEIR)

    @property
    def _operands(self) -> list[Operand]:
        return [operand for slot in self.case.slots for operand in slot.operands if operand]

    def _cell(self, values: Iterable[object]) -> str:
        """One value for each operand, nested as the slots are."""
        each = iter(values)
        groups = [tuple(o and next(each) for o in slot.operands) for slot in self.case.slots]
        slots = zip(self.case.slots, groups, strict=True)
        return repr(tuple(group if slot.is_list else group[0] for slot, group in slots))


def _view_for(operand: Operand, shape: Shape) -> View:
    """The same order of axes, gaps between them and offset, around another shape."""
    if operand.view is None or 0 in shape:
        return View(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), 0)
    old = operand.view.strides
    strides, old_span, span = list(old), 0, 0
    for axis in sorted(filter(old.__getitem__, range(len(old))), key=old.__getitem__):
        if old[axis] >= old_span:  # Or its steps overlap, and stay as they are.
            strides[axis] = span + old[axis] - old_span
        old_span, span = old[axis] * operand.shape[axis], strides[axis] * shape[axis]
    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    return View((operand.view.offset + last + 1,), tuple(strides), operand.view.offset)


def _widened(dtype: str) -> str:
    return "float32" if dtype in _HALVES else dtype


def _is_data(dtype: str) -> bool:
    return "float" in dtype or dtype == "int8"


def _renamed(shape: Shape, renaming: Mapping[int, int]) -> Shape:
    return tuple(renaming.get(length, length) for length in shape)


def _resized(value: Any, renaming: Mapping[int, int], least: int = _LEAST_SIZE) -> Any:
    """Parameters, with the lengths in their lists following the tensors'."""
    if isinstance(value, dict):
        return {key: _resized(item, renaming, least) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    return type(value)(
        renaming.get(item, item)
        if isinstance(item, int) and item >= least
        else _resized(item, renaming, least)
        for item in value
    )


def _atb_shapes(shapes: Iterable[Shape]) -> str:
    return ";".join(",".join(map(str, shape)) for shape in shapes)


def _csv(cells: Cells, delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([cells, cells.values()])
    return text.getvalue()
