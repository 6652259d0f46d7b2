"""Which comparison a TTK row's output gets."""

from dataclasses import asdict
from typing import Any

import torch

from farm.errors import FarmError
from farm.formats.ttk import cells
from farm.formats.ttk.case import Tolerance, TtkCase
from farm.formats.ttk.specs import Spec
from farm.precision.methods import named
from farm.precision.methods.ttk import applied
from farm.precision.rule import Rule
from farm.settings import Settings
from farm.tensors.dtypes import dtype_name

_DEFAULT = "mixed"
_READ_THE_ROW = ("close", "cosine", "requant", "quant")


def rule(case: TtkCase, output: int, dtype: torch.dtype, spec: Spec, settings: Settings) -> Rule:
    """The job's choices come before the row's, and the row's before its spec's."""
    stated = _stated(spec, dtype)
    standard = named(stated.pop("standard", _DEFAULT))
    asked = named(settings.compare) if settings.compare else standard
    method = applied(asked.name, dtype_name(dtype))
    if standard.name == "quant" and method is not asked:
        method = standard
    options = stated if method is standard else {}
    if method.name in _READ_THE_ROW:
        options |= {k: v for k, v in asdict(_of_row(case, output)).items() if v is not None}
    options = {key: value for key, value in options.items() if key in method.model_fields}
    return Rule(method.name, options | (settings.tolerance if method is asked else {}))


def _of_row(case: TtkCase, output: int) -> Tolerance:
    given = case.tolerances
    return given[0] if len(given) == 1 else next(iter(given[output:]), Tolerance())


def _stated(spec: Spec, dtype: torch.dtype) -> dict[str, Any]:
    try:
        table = {
            cells.dtype(name): dict(each) for name, each in (spec.get("tolerance") or {}).items()
        }
    except (AttributeError, TypeError, ValueError) as error:
        raise FarmError(f"{spec.path}: tolerance must map dtypes to dicts: {error}") from error
    return table.get(cells.dtype(dtype_name(dtype)), {})
