"""Choosing among the rows that were read."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from farm.cases.model import Case, Kind
from farm.fields import OneOrMore
from farm.registry import unknown
from farm.settings import Section


def _span(value: object) -> object:
    if isinstance(value, list | tuple) or value is None:
        return value
    match = re.fullmatch(r"(\d+)(?::(\d+))?", str(value))
    if not match:
        raise ValueError("expected a position such as 3, or a span such as 3:10")
    return None if match[0] == "0" else (int(match[1]), int(match[2] or match[1]))


class Selection(Section):
    """A row must meet every criterion that is given."""

    names: OneOrMore[str] = ()
    """Case names, patterns with `*`, or case ids."""
    ops: OneOrMore[str] = ()
    exclude_ops: OneOrMore[str] = ()
    kind: Kind | None = None
    rows: Annotated[tuple[PositiveInt, PositiveInt] | None, BeforeValidator(_span)] = None
    """The first and last position within each file, from 1."""
    test_type: Literal["Function", "Performance", "Generalization"] | None = None
    level: str | None = None
    """Rows that state no TestLevel pass."""
    model: str | None = None
    ranks: PositiveInt | None = None
    """Single-card rows pass."""
    case_ids: frozenset[str] | None = Field(default=None, repr=False)

    def apply(self, cases: Iterable[Case]) -> Iterator[Case]:
        seen: Counter[str] = Counter()
        for case in cases:
            seen[case.source.label] += 1
            in_span = self.rows is None or self.rows[0] <= seen[case.source.label] <= self.rows[1]
            if in_span and self._takes(case) and self._takes_tags(case):
                yield case

    def check(self, cases: Sequence[Case]) -> None:
        """Raises FarmError for a name or an operator that none of the cases has."""
        found = {name for name in self.names if any(is_named(case, name) for case in cases)}
        for name in self.names:
            # `-t A,B` gives three names, since one name may itself hold a comma.
            is_split = "," in name and all(part in self.names for part in _parts(name))
            if not (name in found or is_split or any(name in _parts(each) for each in found)):
                raise unknown("case", name, sorted({case.name for case in cases}))
        one_of_each = {case.op: case for case in cases}
        for op in self.ops:
            if not any(is_op(case, op) for case in one_of_each.values()):
                raise unknown("operator", op, sorted(one_of_each))

    def _takes(self, case: Case) -> bool:
        return (
            (not self.names or any(is_named(case, name) for name in self.names))
            and (not self.ops or any(is_op(case, op) for op in self.ops))
            and not any(is_op(case, op) for op in self.exclude_ops)
            and self.kind in (None, case.kind)
            and (self.ranks is None or case.ranks in (1, self.ranks))
            and (self.case_ids is None or case.case_id in self.case_ids)
        )

    def _takes_tags(self, case: Case) -> bool:
        if not (self.test_type or self.level or self.model):
            return True
        test_type, level, model = case.tags
        pairs = (self.test_type, test_type), (self.level, level or self.level), (self.model, model)
        return all(not wanted or wanted.lower() == (tag or "").lower() for wanted, tag in pairs)


def _parts(name: str) -> list[str]:
    return [part.strip() for part in name.split(",") if part.strip()]


def is_named(case: Case, name: str) -> bool:
    return name in (case.name, case.case_id) or ("*" in name and fnmatchcase(case.name, name))


def is_op(case: Case, op: str) -> bool:
    """In any case, with or without `Operation`."""
    return op.lower().removesuffix("operation") == case.op.lower().removesuffix("operation")
