"""Builds a case from the cells of one TTK row."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import partial
from itertools import cycle, islice, product
from typing import Any, TypeVar

from farm import limits
from farm.cases import identity
from farm.cases.model import CaseFile, Locate, Source
from farm.cases.specs import Shape
from farm.errors import BadCell, FarmError, shown
from farm.formats.ttk import cells as grammar
from farm.formats.ttk import columns
from farm.formats.ttk.case import Operand, TensorSlot, Tolerance, TtkCase, TtkMode, View
from farm.formats.ttk.cells import Entry
from farm.formats.ttk.literals import parse, plain
from farm.socs import Soc

T = TypeVar("T")

_GEIR_MARK = "dyn_input_shapes"
"""Even blank, this column makes a kernel row one that runs as a graph."""
_OLDER_SOC_NAMES = {"ascend910": Soc.ASCEND_910A, "ascend910_95": Soc.ASCEND_950}


def parse_row(cells: Mapping[str, str], source: Source, line: int, locate: Locate) -> TtkCase:
    """Raises BadCell for the first cell that cannot be read, unless the row is disabled."""
    row = _TtkCells(cells, locate)
    bare = TtkCase(
        source=source,
        line=line,
        case_id=identity.case_id("ttk", {c: cells.get(c, "") for c in columns.COMPUTATION}),
        name=cells.get("testcase_name", ""),
        op=cells.get(row.subject, ""),
        mode=row.mode,
        cells=tuple(
            (column, cells[column])
            for column in columns.ALL
            if cells.get(column) or (column == _GEIR_MARK and column in cells)
        ),
        enabled=row.read("is_enabled", grammar.boolean),
    )
    try:
        return row.completed(bare)
    except BadCell as error:
        if bare.enabled:
            raise
        return replace(bare, warnings=(f"{error}; the row is disabled",))


@contextmanager
def _blaming(column: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadCell(column, str(error)) from error


class _TtkCells:
    def __init__(self, cells: Mapping[str, str], locate: Locate) -> None:
        self._cells = cells
        self._locate = locate
        self._warnings: list[str] = []
        self.subject = "op_name" if "op_name" in cells and not cells.get("api_name") else "api_name"
        if self.subject == "op_name":
            self.mode = TtkMode.GEIR if _GEIR_MARK in cells else TtkMode.KERNEL
        else:
            self.mode = (
                TtkMode.ACLNN if cells.get("api_name", "").startswith("aclnn") else TtkMode.E2E
            )

    def read(self, column: str, read: Callable[[str], T]) -> T:
        with _blaming(column):
            return read(self._cells.get(column, ""))

    def completed(self, case: TtkCase) -> TtkCase:
        op = self.read(self.subject, grammar.dotted_name)
        slots = self._slots()
        attributes: dict[str, Any] = {}
        for column in columns.ATTRIBUTES:
            attributes |= self.read(column, grammar.attributes)
        outputs = self.read("output_tensor_indexes", partial(self._indexes, len(slots)))
        inplace = self.read("inplace_input_indexes", partial(self._indexes, len(slots)))
        if not outputs and slots and re.fullmatch(r"torch\.Tensor\.\w*[^_]_", op):
            outputs = (0,)
        files = {column: self.read(column, self._files) for column in columns.FILES}
        further = {column: self.read(column, partial(_data, column)) for column in columns.TTKS_OWN}
        if self.subject == "op_name" and not slots and not further["output_shapes"]:
            raise BadCell("input_shapes", "is empty, and so is output_shapes")
        further |= {column: [f and f.digest for f in named] for column, named in files.items()}
        computes = (
            [astuple(slot) for slot in slots],
            attributes,
            outputs,
            inplace,
            {column: value for column, value in further.items() if value},
        )
        return replace(
            case,
            case_id=identity.case_id("ttk", self.mode.value, op, plain(computes)),
            files=tuple(file for named in files.values() for file in named if file),
            socs=self.read("soc_series", self._socs),
            slots=slots,
            attributes=attributes,
            output_slots=outputs,
            inplace_slots=inplace,
            scalar_dtypes=tuple(grammar.flat(further["scalar_dtypes"])),
            scalar_ranges=tuple(grammar.flat(further["scalar_data_ranges"] or [])),
            golden_api=self.read("golden_api", _golden_api),
            tolerances=self._tolerances(),
            multi_device=bool(re.search(r"all|\d\s*,\s*\d", self._cells.get("device_ids", ""))),
            warnings=tuple(self._warnings),
        )

    def _slots(self) -> tuple[TensorSlot, ...]:
        kernel = self.subject == "op_name"
        prefix = "input" if kernel else "tensor"
        layout = self._tuples("input_shapes" if kernel else "tensor_view_shapes", grammar.shape)
        sizes = [len(grammar.flat([entry])) for entry in layout]

        def each(column: str, entries: Callable[[str, Any], list[Entry[T]]], read: Any) -> Any:
            return self._spread(column, entries(column, read), sizes)

        operands = map(
            partial(self._operand, f"{prefix}_dtypes"),
            grammar.flat(layout),
            each(f"{prefix}_dtypes", self._singles, lambda name: name and grammar.dtype(name)),
            each(f"{prefix}_formats", self._singles, grammar.tensor_format),
            each("input_data_ranges", self._tuples, grammar.value_range),
            each("tensor_storage_shapes", self._tuples, grammar.shape),
            each("tensor_view_strides", self._tuples, grammar.strides),
            each("tensor_view_offsets", self._singles, grammar.count),
        )
        return tuple(
            TensorSlot(tuple(islice(operands, size)), isinstance(entry, list))
            for entry, size in zip(layout, sizes, strict=True)
        )

    def _singles(self, column: str, read: Callable[[Any], T]) -> list[Entry[T]]:
        return self.read(column, lambda text: grammar.singles(text, read))

    def _tuples(self, column: str, read: Callable[[Any], T]) -> list[Entry[T]]:
        return self.read(column, lambda text: grammar.tuples(text, read))

    def _spread(self, column: str, entries: list[Entry[T]], sizes: list[int]) -> list[T | None]:
        advisory = column.endswith(("_ranges", "_formats"))
        if advisory and self.mode is not TtkMode.E2E and len(entries) > sum(sizes) > 0:
            self._warnings.append(f"{column}: has more entries than slots, which TTK may refuse")
            entries = entries[: len(sizes)]
        with _blaming(column):
            return grammar.spread(entries, sizes, pad=advisory)

    def _operand(
        self,
        dtype_column: str,
        shape: Shape | None,
        dtype: str | None,
        tensor_format: str | None,
        values: tuple[grammar.Number, ...] | None,
        storage: Shape | None,
        strides: Shape | None,
        offset: int | None,
    ) -> Operand | None:
        if shape is None:
            return None
        if not dtype:
            raise BadCell(dtype_column, f"gives no dtype for the tensor of shape {shown(shape)}")
        dense = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        view = View(storage or shape, strides or dense, offset or 0)
        if self.mode is TtkMode.E2E:
            _check_view(shape, view)
        return Operand(
            dtype,
            shape,
            tensor_format or "ND",
            values or grammar.DEFAULT_RANGE,
            None if view == View(shape, dense, 0) else view,
        )

    def _indexes(self, slots: int, text: str) -> tuple[int, ...]:
        indexes = [i for i in grammar.flat(grammar.singles(text, grammar.whole)) if i is not None]
        lowest = 0 if self.mode is TtkMode.E2E else -slots
        if strays := [index for index in indexes if not lowest <= index < slots]:
            raise ValueError(f"{shown(strays[0])} is not one of the row's {slots} slots")
        return tuple(sorted({index % slots for index in indexes}))

    def _tolerances(self) -> tuple[Tolerance, ...]:
        pairs = grammar.flat(self._tuples("precision_tolerances", grammar.tolerance_pair))
        atols = grammar.flat(self._singles("absolute_precision", grammar.tolerance))

        def at(values: list[T | None], index: int) -> T | None:
            return values[0] if len(values) == 1 else next(iter(values[index:]), None)

        return tuple(
            Tolerance(*(at(pairs, index) or (None, None)), at(atols, index))
            for index in range(max(len(pairs), len(atols)))
        )

    def _socs(self, text: str) -> frozenset[Soc]:
        names = re.findall(r"(-?)\s*(\w+)", "" if text == "None" else text)
        named = {(sign, self._soc(name)) for sign, name in names}
        listed = any(not sign for sign, _ in named)
        return frozenset(
            soc for soc in Soc if (("", soc) in named or not listed) and ("-", soc) not in named
        )

    def _soc(self, name: str) -> Soc | None:
        for read in (lambda name: _OLDER_SOC_NAMES[name.lower()], Soc.named, Soc.of_chip):
            try:
                return read(name)
            except (KeyError, FarmError):
                continue
        self._warnings.append(f"soc_series: {shown(name)} is no SoC that the farm knows")
        return None

    def _files(self, text: str) -> list[CaseFile | None]:
        return [self._file(name) if name else None for name in grammar.flat(file_names(text))]

    def _file(self, name: str) -> CaseFile:
        try:
            path = self._locate(name)
            if not path.is_file():
                raise ValueError(f"{path}: no such file")
            if path.stat().st_size > limits.TENSOR_FILE_BYTES:
                raise ValueError(f"{path}: larger than {limits.TENSOR_FILE_BYTES >> 30} GiB")
            return CaseFile.of(name, path)
        except (OSError, FarmError) as error:
            raise ValueError(f"{shown(name)} cannot be read: {error}") from error


def file_names(text: str) -> list[Entry[str]]:
    """A lone path needs no quotes. Real files also write `{}` for no file."""
    if re.fullmatch(r"\{\s*\}", text):
        return []
    return grammar.singles(text, str) if re.match(r"""[(\['"]|None$|$""", text) else [text]


def _golden_api(text: str) -> str | None:
    if text.lower() == "disable":
        return "disable"
    return None if text in ("", "None") else grammar.dotted_name(text)


def _check_view(shape: Shape, view: View) -> None:
    if len(view.strides) != len(shape):
        raise BadCell("tensor_view_strides", f"{view.strides} does not fit the shape {shape}")
    last = view.offset + sum((n - 1) * step for n, step in zip(shape, view.strides, strict=True))
    if all(shape) and last >= math.prod(view.storage):
        raise BadCell(
            "tensor_storage_shapes",
            f"the view {shape} with strides {view.strides} and offset {view.offset} "
            f"reaches element {last}, past the end of its storage {view.storage}",
        )


def _data(column: str, text: str) -> Any:
    """Returns the meaning of a cell that only TTK acts on, with defaults left out."""
    if column.endswith("_dtypes"):
        return grammar.singles(text, lambda name: name and grammar.dtype(name))
    if column.endswith("_formats"):
        formats = grammar.singles(text, grammar.tensor_format)
        return formats if set(grammar.flat(formats)) - {"ND", None} else None
    if column.endswith("_indexes"):
        return grammar.singles(text, grammar.whole)
    if column.endswith("_ranges"):
        ranges = grammar.tuples(text, grammar.value_range)
        return ranges if set(grammar.flat(ranges)) - {grammar.DEFAULT_RANGE, None} else None
    if inferred := re.fullmatch(r"(ELEWISE|REDUCE)(.*)", text, re.DOTALL):
        return [inferred[1], parse(inferred[2] or "()")]
    return grammar.tuples(text, lambda dims: [d and grammar.whole(d) for d in dims])


def declared_bytes(case: TtkCase) -> int:
    """Counts the tensors of a row that TTK runs. The output of a REDUCE is taken to be nothing."""
    sizes = [(math.prod(each.shape), each.dtype) for each in case.operands]
    cells = dict(case.cells)
    shapes = cells.get("output_shapes", "")
    named = grammar.flat(_data("output_dtypes", cells.get("output_dtypes", "")))
    dtypes: list[str] = list(filter(None, named))
    if shapes.startswith("ELEWISE"):
        sizes += product([max((count for count, _ in sizes), default=0)], dtypes)
    elif not shapes.startswith("REDUCE"):
        counts = grammar.tuples(
            shapes, lambda dims: math.prod(max(grammar.whole(d or 0), 0) for d in dims)
        )
        sizes += zip((count or 0 for count in grammar.flat(counts)), cycle(dtypes))
    # A dtype's name holds its bits. Only `bool` has none.
    bits = ((count, re.search(r"\d+", dtype)) for count, dtype in sizes)
    return sum(count * (int(found[0]) if found else 8) for count, found in bits) // 8
