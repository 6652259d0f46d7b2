"""The covered operators, by the names that users type."""

import re

from farm.authoring.samples import SMALL, completed, samples
from farm.operators.base import OPERATORS, Operator
from farm.registry import unknown
from farm.socs import Soc


def named(name: str) -> type[Operator]:
    """Finds an operator by a name such as `RmsNormOperation`, `RmsNorm` or `rms_norm`."""
    kinds = {_key(known): OPERATORS[known] for known in OPERATORS.names()}
    if _key(name) not in kinds:
        raise unknown("operator", name, [kind.__name__ for kind in kinds.values()])
    return kinds[_key(name)]


def _key(name: str) -> str:
    return re.sub(r"[_-]", "", name.lower()).removesuffix("operation")


def file_stem(kind: type[Operator]) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind.__name__).lower()


def records() -> list[dict[str, str]]:
    return [_record(name) for name in OPERATORS.names()]


def legal_dtypes(soc: str) -> dict[str, set[str]]:
    """Returns the dtypes that each operator's first input may have. An unknown SoC has no rules."""
    socs = [each for each in Soc if each == soc]
    legal = {}
    for name in OPERATORS.names() if socs else ():
        calls = (completed(call, socs) for call in samples(OPERATORS[name], *SMALL, socs))
        legal[name] = {str(call.inputs[0].spec.dtype) for call in calls if call and call.inputs}
    return legal


def _record(name: str) -> dict[str, str]:
    calls = samples(OPERATORS[name], *SMALL, list(Soc))
    socs = [soc for soc in Soc if any(completed(call, [soc]) for call in calls)]
    modes = dict.fromkeys(call.name for call in calls)
    return {"op": name, "socs": ",".join(socs), "modes": ", ".join(modes)}
