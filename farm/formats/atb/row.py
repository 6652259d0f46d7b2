"""Builds a case from the cells of one ATB row."""

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TypeVar

from farm.cases import identity
from farm.cases.inputs import Input, InputFill
from farm.cases.model import CaseFile, Kind, Locate, Source
from farm.cases.specs import TensorSpec
from farm.errors import BadCell, FarmError
from farm.formats.atb import cells as grammar
from farm.formats.atb.case import COLUMNS, AtbCase
from farm.formats.atb.tensor_file import read_header
from farm.operators.status import Stage

T = TypeVar("T")

# Rows share their equal tensors, which would otherwise take most of a large corpus's memory.
_spec = lru_cache(maxsize=4096)(TensorSpec)
_input = lru_cache(maxsize=4096)(Input)


def parse_row(cells: Mapping[str, str], source: Source, line: int, locate: Locate) -> AtbCase:
    """Raises BadCell for the first cell that cannot be read."""
    row = _AtbCells(cells, locate)
    op = row.read("OpName", grammar.op_name)
    params_json = grammar.trimmed_json(cells["OpParam"]) if row.text("OpParam") else "{}"
    params = row.read("OpParam", lambda _: grammar.params(params_json))
    test_type = row.read("TestType", grammar.test_type)
    row.read("TestLevel", grammar.test_level)
    socs = row.read("SocVersion", grammar.socs)
    expected = row.read("ExpectedError", grammar.ending)
    kind = Kind.PERF if test_type == "Performance" else Kind.FUNC

    # Real rows leave the lists of stages that they never reach unfinished.
    inputs = row.lenient(row.inputs, needed=expected.reaches(Stage.INFER)) or ()
    outputs = None
    if test_type != "Generalization":
        outputs = row.lenient(row.outputs, needed=expected.reaches(Stage.SETUP))
    output_files = row.output_files() if expected.stage is None else ()

    files = [*(tensor.file for tensor in inputs), *output_files]
    return AtbCase(
        source=source,
        line=line,
        case_id=identity.case_id(
            op,
            params,
            [_input_identity(tensor) for tensor in inputs],
            outputs and [_spec_identity(spec) for spec in outputs],
            [file and file.digest for file in output_files],
            str(expected),
            kind.value,
        ),
        name=cells.get("CaseName", ""),
        op=sys.intern(op),
        kind=kind,
        files=tuple(file for file in files if file),
        warnings=tuple(row.warnings),
        params_json=sys.intern(params_json),
        inputs=inputs,
        outputs=outputs,
        output_files=output_files,
        socs=socs,
        expected=expected,
        cells=tuple(sys.intern(cells.get(column, "")) for column in COLUMNS),
    )


def _spec_identity(spec: TensorSpec) -> list[object]:
    return [spec.dtype.value, spec.format.value, spec.shape]


def _input_identity(tensor: Input) -> list[object]:
    if tensor.file:
        return [*_spec_identity(tensor.spec), tensor.file.digest]
    if tensor.fill in (InputFill.ZERO, InputFill.ONE):
        return [*_spec_identity(tensor.spec), tensor.fill.value]
    return [*_spec_identity(tensor.spec), tensor.fill.value, tensor.low, tensor.high]


class _AtbCells:
    def __init__(self, cells: Mapping[str, str], locate: Locate) -> None:
        self._cells = cells
        self._locate = locate
        self.warnings: list[str] = []

    def text(self, column: str) -> str:
        return grammar.squeezed(self._cells.get(column, ""))

    def read(self, column: str, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.text(column))
        except ValueError as error:
            raise BadCell(column, str(error)) from error

    def items(
        self, column: str, count: int, parse: Callable[[str], T], *, optional: bool = False
    ) -> list[T]:
        """Returns the first `count` items of a list. Real rows have trailing and surplus ones."""

        def parse_all(text: str) -> list[T]:
            items = text.split(";")[:count] if text else []
            if optional and not items:
                items = [""] * count
            if len(items) < count:
                raise ValueError(f"has {len(items)} of the {count} items that the row declares")
            return [parse(item) for item in items]

        return self.read(column, parse_all)

    def lenient(self, read: Callable[[], T], *, needed: bool) -> T | None:
        try:
            return read()
        except BadCell as error:
            if needed:
                raise
            self.warnings.append(f"{error}; the row stops before it is used")
            return None

    def specs(self, side: str) -> list[TensorSpec]:
        count = self.read(f"{side}Num", grammar.count)
        dtypes = self.items(f"{side}DType", count, grammar.dtype)
        formats = self.items(f"{side}Format", count, grammar.tensor_format)
        shapes = self.items(f"{side}Shape", count, grammar.shape)
        return list(map(_spec, dtypes, shapes, formats))

    def inputs(self) -> tuple[Input, ...]:
        specs = self.specs("In")
        fills = self.items("DataGenType", len(specs), grammar.fill, optional=True)
        ranges = self.items("DataGenRange", len(specs), grammar.value_range, optional=True)
        names = self._file_names("InTensorFile") + [""] * len(specs)
        return tuple(
            _input(spec, fill, low, high, self._file("InTensorFile", name, spec))
            for spec, fill, (low, high), name in zip(specs, fills, ranges, names, strict=False)
        )

    def outputs(self) -> tuple[TensorSpec, ...] | None:
        columns = ("OutNum", "OutDType", "OutFormat", "OutShape")
        if self.text("OutNum") != "0" and any(
            self.text(c).lower().startswith("reserved") for c in columns
        ):
            return None
        return tuple(self.specs("Out"))

    def output_files(self) -> tuple[CaseFile | None, ...]:
        names = self._file_names("OutTensorFile")
        if names and not any("." in name or "/" in name for name in names):
            self.warnings.append(f"OutTensorFile: {names[0]!r} is not a file's name and is ignored")
            return ()
        return tuple(self._file("OutTensorFile", name, None) for name in names)

    def _file_names(self, column: str) -> list[str]:
        text = self._cells[column].rstrip("; ") if self.text(column) else ""
        return [name.strip() for name in text.split(";")] if text else []

    def _file(self, column: str, name: str, declared: TensorSpec | None) -> CaseFile | None:
        if not name:
            return None
        try:
            path = self._locate(name)
            held = read_header(path).spec
        except FarmError as error:
            raise BadCell(column, str(error)) from error
        if declared and (held.dtype.signed, held.shape) != (declared.dtype.signed, declared.shape):
            raise BadCell(column, f"{path} holds {held}, but the row declares {declared}")
        return CaseFile.of(name, path)
