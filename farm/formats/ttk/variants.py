"""Variants of a TTK row, for shrinking and probing."""

import math
from collections.abc import Iterable, Sequence

from farm.cases.model import Case
from farm.cases.specs import Shape
from farm.formats.ttk import cells, columns, literals
from farm.formats.ttk.case import Operand, TtkCase, TtkMode, View
from farm.formats.variants import HALVES, Variants, as_csv, is_data, resized, widened


class TtkVariants(Variants[TtkCase]):
    _NO_FILES = tuple((column, "") for column in columns.FILES)

    @property
    def shapes(self) -> Sequence[Shape]:
        """The shapes of all slots, the outputs' included."""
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
                changes[column] = repr(resized(literals.parse(text), renaming, least=2))
        for column in filter(self.cells.get, columns.ATTRIBUTES):
            attributes = cells.attributes(self.cells[column])
            if repr(changed := resized(attributes, renaming)) != repr(attributes):
                changes[column] = repr(changed)
        return self._with(changes)

    def in_float32(self) -> Case | None:
        if not any(operand.dtype in HALVES for operand in self._operands):
            return None
        column = "input_dtypes" if self._is_kernel else "tensor_dtypes"
        changes = {column: self._cell(widened(operand.dtype) for operand in self._operands)}
        if text := self.cells.get("output_dtypes"):
            dtypes = cells.singles(text, lambda name: name and widened(cells.dtype(name)))
            changes["output_dtypes"] = repr(tuple(dtypes))
        return self._with(dict(self._NO_FILES) | changes)

    def of_ones(self) -> Case | None:
        ranges = ((1, 1) if is_data(o.dtype) else o.values for o in self._operands)
        return self._with(dict(self._NO_FILES, input_data_ranges=self._cell(ranges)))

    def as_file(self, name: str) -> str:
        row = {"testcase_name": name} | {c: v for c, v in self.case.cells if c != "testcase_name"}
        return as_csv(row, ",")

    @property
    def _is_kernel(self) -> bool:
        return self.case.mode in (TtkMode.KERNEL, TtkMode.GEIR)

    @property
    def _operands(self) -> list[Operand]:
        return [operand for slot in self.case.slots for operand in slot.operands if operand]

    def _cell(self, values: Iterable[object]) -> str:
        """Returns one value for each operand, nested as the slots are."""
        each = iter(values)
        groups = [tuple(o and next(each) for o in slot.operands) for slot in self.case.slots]
        slots = zip(self.case.slots, groups, strict=True)
        return repr(tuple(group if slot.is_list else group[0] for slot, group in slots))


def _view_for(operand: Operand, shape: Shape) -> View:
    """Returns the same order of axes, gaps between them and offset, around another shape."""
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
