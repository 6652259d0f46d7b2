"""The kernel rows of older TTK releases, whose `stc_*` columns give the static shapes."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from farm.errors import BadCell
from farm.formats.ttk import cells as grammar

SHAPES = "stc_inputs"
_RENAMED = {
    "input_shapes": (SHAPES,),
    "input_dtypes": ("stc_input_dtypes",),
    "input_formats": ("stc_input_formats", "dyn_input_formats"),
    "input_ori_shapes": ("stc_ori_inputs",),
    "input_ori_formats": ("stc_input_ori_formats", "dyn_input_ori_formats"),
    "output_shapes": ("stc_outputs",),
    "output_ori_shapes": ("stc_ori_outputs",),
    "attributes8": ("other_compilation_params",),
    "attributes9": ("other_runtime_params",),
    "manual_input_binaries": ("manual_input_data_binaries",),
    "manual_golden_binaries": ("manual_output_data_binaries",),
}
COLUMNS = frozenset(name for names in _RENAMED.values() for name in names)


def modernised(cells: Mapping[str, str]) -> dict[str, str]:
    """Returns the row in today's columns. A row that already uses them stays as it is."""
    row = dict(cells)
    if not row.get(SHAPES) or row.get("input_shapes") or row.get("output_shapes"):
        return row
    for column, older in _RENAMED.items():
        row[column] = row.get(column) or next(filter(None, map(cells.get, older)), "")
    try:
        if row.get("const_input_indexes", "").strip("()[] "):
            row |= _with_constant_inputs(row)
        if sizes := _entries(row, "stc_input_as_list_distribution"):
            row |= _grouped(row, [grammar.count(size) for size in sizes])
    except (ValueError, IndexError) as error:
        raise BadCell(SHAPES, f"the older columns do not agree: {error}") from error
    return row


def _with_constant_inputs(row: Mapping[str, str]) -> dict[str, str]:
    """The static columns leave out the inputs whose values are attributes. Today's list them."""
    changes = {}
    for column, dynamic in (
        ("input_shapes", "dyn_inputs"),
        ("input_ori_shapes", "dyn_ori_inputs"),
        ("input_dtypes", "dyn_input_dtypes"),
    ):
        entries, complete = _entries(row, column), _entries(row, dynamic)
        if entries and len(entries) < len(complete):
            for index in sorted(map(grammar.count, _entries(row, "const_input_indexes"))):
                entries.insert(index, complete[index])
            changes[column] = repr(tuple(entries))
    return changes


def _grouped(row: Mapping[str, str], sizes: list[int]) -> dict[str, str]:
    """Nests the tensors of each list. A size of 0 stands for one tensor that is not in a list."""
    changes = {}
    for column in (*(name for name in _RENAMED if name.startswith("input_")), "input_data_ranges"):
        entries = _entries(row, column)
        if len(entries) == sum(size or 1 for size in sizes):
            rest = iter(entries)
            changes[column] = repr(
                tuple(tuple(islice(rest, n)) if n else next(rest) for n in sizes)
            )
    return changes


def _entries(row: Mapping[str, str], column: str) -> list[Any]:
    text = row.get(column, "")
    if column.endswith(("_shapes", "_inputs", "_ranges")):
        return grammar.tuples(text, tuple)
    return grammar.singles(text, lambda value: value)
