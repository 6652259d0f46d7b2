"""How the contents of one input are made."""

from dataclasses import dataclass

from farm.cases.model import CaseFile
from farm.cases.specs import TensorSpec
from farm.enums import StrEnum


class InputFill(StrEnum):
    """What ATB's DataGenType column names."""

    RANDOM = "random"
    ZERO = "zero"
    ONE = "one"
    CUSTOMIZE = "customize"


@dataclass(frozen=True, slots=True)
class Input:
    spec: TensorSpec
    fill: InputFill = InputFill.CUSTOMIZE
    low: float = -5
    high: float = 5
    file: CaseFile | None = None
