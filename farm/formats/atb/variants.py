"""Variants of an ATB row, for shrinking and probing."""

import json
from collections.abc import Iterable, Sequence

from farm.cases.inputs import InputFill
from farm.cases.model import Case
from farm.cases.specs import DType, Shape
from farm.errors import Unsupported
from farm.formats.atb.case import COLUMNS, AtbCase
from farm.formats.variants import HALVES, Variants, as_csv, is_data, renamed, resized, widened
from farm.operators import rules
from farm.operators.base import OPERATORS
from farm.operators.checks import Refusal


class AtbVariants(Variants[AtbCase]):
    _NO_FILES = (("InTensorFile", ""), ("OutTensorFile", ""))

    def reshaped(self, shapes: Sequence[Shape]) -> Case | None:
        renaming = self._renaming(shapes)
        changes = dict(self._NO_FILES, InShape=_atb_shapes(shapes))
        if (params := resized(self.case.params, renaming)) != self.case.params:
            changes["OpParam"] = json.dumps(params, separators=(",", ":"))
        case = self._with(changes)
        if not isinstance(case, AtbCase):
            return None
        outputs = [renamed(spec.shape, renaming) for spec in case.outputs or ()]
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
        if not any(tensor.spec.dtype in HALVES for tensor in self.case.inputs):
            return None
        changes = {
            column: ";".join(DType(widened(spec.dtype)).atb_name for spec in specs)
            for column, specs in sides.items()
            if specs
        }
        return self._with(dict(self._NO_FILES) | changes)

    def of_ones(self) -> Case | None:
        fills = [InputFill.ONE if is_data(t.spec.dtype) else t.fill for t in self.case.inputs]
        return self._with(dict(self._NO_FILES, DataGenType=";".join(fills)))

    def as_file(self, name: str) -> str:
        cells = self.cells | {"CaseNum": "1", "CaseName": name}
        return as_csv({column: cells.get(column, "") for column in COLUMNS}, "|")


def _atb_shapes(shapes: Iterable[Shape]) -> str:
    return ";".join(",".join(map(str, shape)) for shape in shapes)
