"""Variants of an ATK case, for shrinking and probing."""

import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from farm.cases.model import Case
from farm.cases.specs import Shape
from farm.formats.atk.case import AtkCase, InputType, Item
from farm.formats.atk.ranges import RangeForm
from farm.formats.variants import HALVES, Variants, is_data, resized


class AtkVariants(Variants[AtkCase]):
    suffix = ".json"

    def reshaped(self, shapes: Sequence[Shape]) -> Case | None:
        remaining, renaming = iter(shapes), self._renaming(shapes)

        def change(item: Item, is_tensor: bool, in_list: bool) -> dict[str, Any]:
            if is_tensor:
                return {"shape": list(next(remaining))}
            if in_list and item.values.form is RangeForm.CONSTANT:
                return {"range_values": resized(item.values.values, renaming)[0]}
            return {}

        return self._changed(change)

    def in_float32(self) -> Case | None:
        return self._changed(lambda item, *_: {"dtype": "fp32"} if item.dtype in HALVES else {})

    def of_ones(self) -> Case | None:
        return self._changed(
            lambda item, is_tensor, _: (
                {"range_values": 1} if is_tensor and is_data(item.dtype) else {}
            )
        )

    def as_file(self, name: str) -> str:
        """The new file lies in another folder, so it says where its executor is."""
        given = json.loads(self.case.text) | {"farm_name": name}
        if self.case.files:
            given["farm_executor"] = str(Path(self.case.files[0].path))
        return json.dumps([given], indent=1) + "\n"

    def _changed(self, change: Callable[[Item, bool, bool], dict[str, Any]]) -> Case | None:
        inputs = deepcopy(self.cells["inputs"])
        for each, given in zip(self.case.inputs, inputs, strict=True):
            objects = given if isinstance(given, list) else [given]
            for item, target in zip(each.items, objects, strict=True):
                if item.values.form is not RangeForm.ABSENT:
                    target |= change(item, each.type is InputType.TENSOR, bool(each.container))
        return self._with({"inputs": inputs})
