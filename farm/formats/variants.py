"""Variants of a case, made by rewriting its definition. What runs is thus what a file can say."""

import csv
import io
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from farm.cases.model import Case
from farm.cases.specs import Shape
from farm.errors import BadCell
from farm.formats.base import FORMATS
from farm.socs import Soc

C = TypeVar("C", bound=Case)

HALVES = ("float16", "bfloat16")
_LEAST_SIZE = 9
"""A smaller number in a parameter is more likely an axis or a mode than a size."""


class Variants(ABC, Generic[C]):
    """Each variant is None where the row would be illegal, or the same as before."""

    suffix: ClassVar[str] = ".csv"
    """The suffix of the file whose text `as_file` gives."""

    def __init__(self, case: C, soc: Soc) -> None:
        self.case, self.soc = case, soc
        self.cells: dict[str, Any] = dict(case.definition())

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

    def _with(self, changes: Mapping[str, Any]) -> Case | None:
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
        """Returns each length that has become one other length wherever it stood."""
        pairs = {
            pair
            for old, new in zip(self.shapes, shapes, strict=True)
            for pair in zip(old, new, strict=True)
        }
        olds = [old for old, _ in pairs]
        return {old: new for old, new in pairs if olds.count(old) == 1}


def widened(dtype: str) -> str:
    return "float32" if dtype in HALVES else dtype


def is_data(dtype: str) -> bool:
    return "float" in dtype or dtype == "int8"


def renamed(shape: Shape, renaming: Mapping[int, int]) -> Shape:
    return tuple(renaming.get(length, length) for length in shape)


def resized(value: Any, renaming: Mapping[int, int], least: int = _LEAST_SIZE) -> Any:
    """Returns parameters, with the lengths in their lists following the tensors'."""
    if isinstance(value, dict):
        return {key: resized(item, renaming, least) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    return type(value)(
        renaming.get(item, item)
        if isinstance(item, int) and item >= least
        else resized(item, renaming, least)
        for item in value
    )


def as_csv(cells: Mapping[str, str], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([cells, cells.values()])
    return text.getvalue()
